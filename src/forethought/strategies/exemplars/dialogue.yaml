- question: |-
    Brightmoor Paper's results are shown below, in millions.

    |  | 2011 | 2010 |
    | net sales | $ 920 | $ 800 |
    | operating profit | 105 | 88 |

    Answer the last question of this conversation.
    1. What were net sales in 2011?
    2. And in 2010?
    3. So what was the change?
    4. How much is that change in relation to 2010?
  reasoning: |-
    Net sales were 920 in 2011 and 800 in 2010.
    The change was 920 - 800 = 120.
    In relation to 2010, that is 120 / 800 = 0.15.
  answer: "0.15"
  program: |-
    # What were net sales in the two years?
    sales_2011 = 920
    sales_2010 = 800
    # What was the change?
    change = sales_2011 - sales_2010
    # How much is that in relation to 2010?
    relative_change = change / sales_2010
    ans = relative_change

- question: |-
    The company bought back its own shares in the last quarter.

    | month | shares bought | average price |
    | october | 12000 | $ 31.50 |
    | november | 8000 | $ 34.00 |

    Answer the last question of this conversation.
    1. How many shares were bought in october?
    2. What did they cost in all?
    3. And including those of november?
  reasoning: |-
    October's shares cost 12000 * 31.5 = 378000.
    November's shares cost 8000 * 34 = 272000.
    Together they cost 378000 + 272000 = 650000.
  answer: "650000"
  program: |-
    # What did October's shares cost?
    october_cost = 12000 * 31.5
    # What did November's shares cost?
    november_cost = 8000 * 34.0
    # What did they cost together?
    total_cost = october_cost + november_cost
    ans = total_cost

- question: |-
    The warranty reserve changed as follows, in thousands. Claims fell after a faulty valve was withdrawn.

    |  | 2008 | 2007 |
    | opening balance | $ 640 | $ 710 |
    | closing balance | $ 585 | $ 640 |

    Answer the last question of this conversation.
    1. By how much did the reserve change during 2008?
    2. What about the year before?
  reasoning: |-
    The year before is 2007, when the reserve opened at 710 and closed at 640.
    It changed by 640 - 710 = -70.
  answer: "-70"
  program: |-
    # What were the balances in the year before, 2007?
    opening_2007 = 710
    closing_2007 = 640
    # By how much did the reserve change?
    change_2007 = closing_2007 - opening_2007
    ans = change_2007

- question: |-
    The table gives the value of $ 100 invested at the end of 2012.

    |  | 2012 | 2015 |
    | harrow group | $ 100 | $ 164 |
    | market index | $ 100 | $ 139 |

    Answer the last question of this conversation.
    1. What was the return on harrow group, as a share of the sum invested?
    2. And on the index?
    3. What is the difference between the two?
  reasoning: |-
    The return on Harrow Group was (164 - 100) / 100 = 0.64.
    The return on the index was (139 - 100) / 100 = 0.39.
    The difference is 0.64 - 0.39 = 0.25.
  answer: "0.25"
  program: |-
    # What was the return on Harrow Group?
    harrow_return = (164 - 100) / 100
    # What was the return on the index?
    index_return = (139 - 100) / 100
    # What is the difference?
    difference = harrow_return - index_return
    ans = difference

- question: |-
    At the end of 2017 the company had 3600 employees, of whom 900 worked abroad. A year earlier it had 3400.

    | offices | owned | leased |
    | domestic | 14 | 22 |
    | abroad | 3 | 9 |

    Answer the last question of this conversation.
    1. How many offices were there abroad?
    2. And how many employees worked there?
    3. How many is that for each office?
  reasoning: |-
    There were 3 + 9 = 12 offices abroad.
    With 900 employees abroad, that is 900 / 12 = 75 for each office.
  answer: "75"
  program: |-
    # How many offices were there abroad?
    offices_abroad = 3 + 9
    # How many employees is that for each office?
    employees_abroad = 900
    employees_per_office = employees_abroad / offices_abroad
    ans = employees_per_office
