- question: Noor bakes 6 trays of rolls with 14 rolls on each tray. She keeps 9 rolls and gives 5 to a neighbor. She sells the rest for $2 each. How much money does she make?
  reasoning: |-
    Noor bakes 6 * 14 = 84 rolls.
    She sells 84 - 9 - 5 = 70 rolls.
    She makes 70 * 2 = 140 dollars.
  answer: "140"
  program: |-
    # How many rolls does Noor bake?
    rolls_baked = 6 * 14
    # How many rolls does she sell?
    rolls_sold = rolls_baked - 9 - 5
    # How much money does she make?
    money_made = rolls_sold * 2
    ans = money_made

- question: Ravi has 18 stamps. Lena has three times as many stamps as Ravi, and Omar has 7 fewer than half as many as Lena. How many stamps do they have altogether?
  reasoning: |-
    Lena has 3 * 18 = 54 stamps.
    Half of Lena's stamps is 54 / 2 = 27, so Omar has 27 - 7 = 20 stamps.
    Altogether they have 18 + 54 + 20 = 92 stamps.
  answer: "92"
  program: |-
    # How many stamps does Lena have?
    ravi_stamps = 18
    lena_stamps = 3 * ravi_stamps
    # How many stamps does Omar have?
    omar_stamps = lena_stamps / 2 - 7
    # How many do they have altogether?
    total_stamps = ravi_stamps + lena_stamps + omar_stamps
    ans = total_stamps

- question: A tent costs $80 and a lantern costs $15. Mira buys one tent and 4 lanterns, and gets 25% off the whole order. How much change does she get from $150?
  reasoning: |-
    The lanterns cost 4 * 15 = 60 dollars, so the order costs 80 + 60 = 140 dollars before the discount.
    The discount is 140 * 25 / 100 = 35 dollars, so she pays 140 - 35 = 105 dollars.
    Her change is 150 - 105 = 45 dollars.
  answer: "45"
  program: |-
    # What does the order cost before the discount?
    full_price = 80 + 4 * 15
    # How much does Mira pay?
    discount = full_price * 25 / 100
    price_paid = full_price - discount
    # How much change does she get?
    change = 150 - price_paid
    ans = change

- question: Felix practices the cello for 40 minutes every weekday and for 80 minutes on each day of the weekend. How many hours does he practice in 3 weeks?
  reasoning: |-
    He practices 5 * 40 = 200 minutes on weekdays and 2 * 80 = 160 minutes on the weekend, which is 200 + 160 = 360 minutes a week.
    In 3 weeks he practices 3 * 360 = 1080 minutes.
    That is 1080 / 60 = 18 hours.
  answer: "18"
  program: |-
    # How many minutes does Felix practice in a week?
    weekday_minutes = 5 * 40
    weekend_minutes = 2 * 80
    weekly_minutes = weekday_minutes + weekend_minutes
    # How many minutes is that in 3 weeks?
    total_minutes = 3 * weekly_minutes
    # How many hours is that?
    total_hours = total_minutes / 60
    ans = total_hours

- question: A tank holds 240 liters of water. A gardener uses a third of it on Monday and a quarter of what is left on Tuesday. Then rain adds 35 liters. How many liters are in the tank now?
  reasoning: |-
    On Monday the gardener uses 240 / 3 = 80 liters, which leaves 240 - 80 = 160 liters.
    On Tuesday the gardener uses 160 / 4 = 40 liters, which leaves 160 - 40 = 120 liters.
    After the rain the tank holds 120 + 35 = 155 liters.
  answer: "155"
  program: |-
    # How much is left after Monday?
    after_monday = 240 - 240 / 3
    # How much is left after Tuesday?
    after_tuesday = after_monday - after_monday / 4
    # How much is there after the rain?
    liters_now = after_tuesday + 35
    ans = liters_now

- question: Ines spent some of her savings on 3 books at $12 each, and then earned $20 by washing cars. She now has $71. How much did she have at the start?
  reasoning: |-
    The books cost 3 * 12 = 36 dollars.
    Before washing cars she had 71 - 20 = 51 dollars.
    At the start she had 51 + 36 = 87 dollars.
  answer: "87"
  program: |-
    # What did the books cost?
    books_cost = 3 * 12
    # How much did Ines have before washing cars?
    before_washing = 71 - 20
    # How much did she have at the start?
    money_at_start = before_washing + books_cost
    ans = money_at_start

- question: Two crates weigh 96 kilograms together. The large crate weighs twice as much as the small one. How much does the large crate weigh?
  reasoning: |-
    The small crate is 1 share of the weight and the large crate is 2 shares, so there are 1 + 2 = 3 shares.
    The small crate weighs 96 / 3 = 32 kilograms.
    The large crate weighs 2 * 32 = 64 kilograms.
  answer: "64"
  program: |-
    # How many small crates would weigh as much as both?
    shares = 1 + 2
    # What does the small crate weigh?
    small_crate = 96 / shares
    # What does the large crate weigh?
    large_crate = 2 * small_crate
    ans = large_crate

- question: A school takes 5 classes of 26 students and 8 teachers to a museum. Each van seats 12 people and costs $45 to rent. What do the vans cost?
  reasoning: |-
    There are 5 * 26 = 130 students, so 130 + 8 = 138 people go.
    They fill 138 / 12 = 11.5 vans, so they need 12 vans.
    The vans cost 12 * 45 = 540 dollars.
  answer: "540"
  program: |-
    # How many people go?
    people = 5 * 26 + 8
    # How many vans do they need?
    import math
    vans = math.ceil(people / 12)
    # What do the vans cost?
    vans_cost = vans * 45
    ans = vans_cost
