- question: |-
    Table `orders`:
    | region | units | price |
    | North | 4 | 2.5 |
    | South | 3 | 4 |
    | North | 2 | 6 |
    Types: text, integer, number

    What was the revenue in the North?
  reasoning: |-
    The North sold 4 units at 2.5 and 2 units at 6.
    Its revenue was 4 * 2.5 + 2 * 6 = 22.
  answer: "22"
  program: |-
    # Which orders are from the North?
    north = orders[orders["region"] == "North"]
    # What did they bring in?
    ans = (north["units"] * north["price"]).sum()

- question: |-
    Table `staff`:
    | name | team | salary |
    | Ada | Design | 52 |
    | Ben | Sales | 61 |
    | Cleo | Design | 58 |
    Types: text, text, integer

    Which team has the highest average salary?
  reasoning: |-
    Design averages (52 + 58) / 2 = 55, and Sales averages 61.
    The higher of these is that of Sales.
  answer: Sales
  program: |-
    # What is each team's average salary?
    averages = staff.groupby("team")["salary"].mean()
    # Which is the highest?
    ans = averages.idxmax()

- question: |-
    Table `invoices`:
    | issued | amount | paid |
    | 2022-11-03 | 120 | True |
    | 2023-02-17 | 80 | False |
    | 2023-06-09 | 200 | True |
    Types: date, integer, boolean

    What percentage of the invoices of 2023 are paid?
  reasoning: |-
    There are 2 invoices from 2023, and 1 of them is paid.
    That is 1 / 2 * 100 = 50%.
  answer: 50%
  program: |-
    # Which invoices are from 2023?
    recent = invoices[invoices["issued"].dt.year == 2023]
    # What percentage of them are paid?
    ans = recent["paid"].sum() / len(recent) * 100

- question: |-
    Table `trips`:
    | driver | km |
    | Omar | 140 |
    | Omar | 35 |
    | Rita | 210 |
    Types: text, integer

    How many trips were longer than 100 km?
  reasoning: |-
    The trips longer than 100 km are those of 140 and 210.
    That makes 2 trips.
  answer: "2"
  program: |-
    # Which trips were longer than 100 km?
    long_trips = trips[trips["km"] > 100]
    # How many are they?
    ans = len(long_trips)
