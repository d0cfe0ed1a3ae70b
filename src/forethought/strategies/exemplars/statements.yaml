- question: |-
    Table `table`:
    |  | 2022 | 2021 |
    | Road haulage | 540 | 480 |
    | Rail | 215 | 230 |
    | Total revenue | 755 | 710 |

    What was the percentage change in road revenue in 2022 from 2021?
  reasoning: |-
    Road haulage was 540 in 2022 and 480 in 2021.
    The percentage change is (540 - 480) / 480 * 100 = 12.5%.
  answer: 12.5%
  program: |-
    # What was road revenue in each year?
    new = table.loc["Road haulage", "2022"]
    old = table.loc["Road haulage", "2021"]
    # What is the percentage change?
    ans = (new - old) / old * 100

- question: |-
    Table `table`:
    |  | FY 2020 | FY 2019 | FY 2018 |
    | Research, net | 126 | 114 | 99 |
    | Marketing | 205 | 187 | 192 |

    What is the average research expense for 2018 and 2019?
  reasoning: |-
    Research, net was 99 in 2018 and 114 in 2019.
    The average is (99 + 114) / 2 = 106.5.
  answer: "106.5"
  program: |-
    # What was the research expense in those years?
    values = [table.loc["Research, net", "FY 2018"], table.loc["Research, net", "FY 2019"]]
    # What is their average?
    ans = sum(values) / len(values)

- question: |-
    Table `table`:
    |  | Leases | Loans |
    | Within one year | 48 | 30 |
    | Thereafter | 112 | 95 |
    | Total | 160 | 125 |

    What is the ratio of loans due within one year to total loans?
  reasoning: |-
    Loans due within one year are 30, and total loans are 125.
    The ratio is 30 / 125 = 0.24.
  answer: "0.24"
  program: |-
    # How much is due within one year, and in all?
    part = table.loc["Within one year", "Loans"]
    total = table.loc["Total", "Loans"]
    # What is their ratio?
    ans = part / total

- question: |-
    Table `table`:
    |  | June 30, 2013 | June 30, 2014 |
    | Cash and deposits | 355 | 312 |
    | Other assets (1) | 9.5 | 14 |

    What was the change in cash between 2013 and 2014?
  reasoning: |-
    Cash and deposits were 312 in 2014 and 355 in 2013.
    The change is 312 - 355 = -43.
  answer: "-43"
  program: |-
    # How much cash was there in each year?
    new = table.loc["Cash and deposits", "June 30, 2014"]
    old = table.loc["Cash and deposits", "June 30, 2013"]
    # What is the change?
    ans = new - old
