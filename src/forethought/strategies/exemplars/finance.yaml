- question: |-
    Larkfield Freight reports its revenue by segment, in millions of dollars.

    |  | 2022 | 2021 |
    | road | $ 540 | $ 480 |
    | rail | 215 | 230 |
    | total | $ 755 | $ 710 |

    What was the percentage change in road revenue from 2021 to 2022?
  reasoning: |-
    Road revenue was 540 in 2022 and 480 in 2021, a change of 540 - 480 = 60.
    As a percentage of 2021, that is 60 / 480 * 100 = 12.5%.
  answer: 12.5%
  program: |-
    # By how much did road revenue change?
    road_2022 = 540
    road_2021 = 480
    change = road_2022 - road_2021
    # What percentage of 2021 is that?
    percent_change = change / road_2021 * 100
    ans = percent_change

- question: |-
    | (in thousands) | 2020 | 2019 | 2018 |
    | Research | $ 1,260 | $ 1,140 | $ 991 |
    | Marketing | 2,050 | 1,870 | 1,920 |

    Research costs rose as Oakmere Labs opened a second site.

    Give a number with its scale (thousand, million, billion or %) if it has one. Separate answers with ;.

    What was the average research cost over the three years?
  reasoning: |-
    Research costs add up to 1260 + 1140 + 991 = 3391 thousand.
    The average is 3391 / 3 = 1130.33 thousand.
  answer: 1130.33 thousand
  program: |-
    # What were the research costs, in thousands?
    research_costs = [1260, 1140, 991]
    # What is their average?
    average_cost = sum(research_costs) / len(research_costs)
    ans = f"{average_cost:.2f} thousand"

- question: |-
    Future minimum lease payments are shown below, in millions. Rent expense was $ 41 million in 2016.

    | year | amount |
    | 2017 | $ 48 |
    | 2018 | 42 |
    | thereafter | 160 |
    | total | $ 250 |

    What percentage of the total lease payments is due by the end of 2018?
  reasoning: |-
    The payments due by the end of 2018 are 48 + 42 = 90.
    As a percentage of the total, that is 90 / 250 * 100 = 36%.
  answer: 36%
  program: |-
    # How much is due by the end of 2018?
    due_by_2018 = 48 + 42
    # What percentage of the total is that?
    total_payments = 250
    percent_due = due_by_2018 / total_payments * 100
    ans = percent_due

- question: |-
    Cash flows of Tidewell Foods were as follows, in millions.

    |  | 2014 | 2013 |
    | operating activities | $ 312 | $ 355 |
    | investing activities | -140 ( 140 ) | -95 ( 95 ) |

    What was the change in cash from operating and investing activities together, from 2013 to 2014, in millions?
  reasoning: |-
    Together they gave 312 - 140 = 172 in 2014.
    They gave 355 - 95 = 260 in 2013.
    The change is 172 - 260 = -88.
  answer: "-88"
  program: |-
    # What did they give together in 2014?
    cash_2014 = 312 - 140
    # What did they give together in 2013?
    cash_2013 = 355 - 95
    # What is the change?
    change = cash_2014 - cash_2013
    ans = change

- question: |-
    | Inventory (in millions) | 2019 | 2018 | 2017 |
    | Raw materials | 18.4 | 21.0 | 16.2 |
    | Finished goods | 33.1 | 27.5 | 30.9 |

    Give a number with its scale (thousand, million, billion or %) if it has one. Separate answers with ;.

    In which years did finished goods exceed 30 million?
  reasoning: |-
    Finished goods were 33.1 in 2019, 27.5 in 2018 and 30.9 in 2017.
    They were above 30 in 2019 and in 2017.
  answer: 2019; 2017
  program: |-
    # What were finished goods in each year?
    finished_goods = {"2019": 33.1, "2018": 27.5, "2017": 30.9}
    # In which years were they above 30?
    years = [year for year, amount in finished_goods.items() if amount > 30]
    ans = "; ".join(years)
