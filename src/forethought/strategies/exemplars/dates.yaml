- question: |-
    A parcel was sent on March 27, 2018 and arrived today, 9 days later. What is tomorrow's date in MM/DD/YYYY?
    (A) 04/05/2018
    (B) 04/06/2018
    (C) 03/28/2018
    (D) 04/06/2019
  reasoning: |-
    March has 31 days, so 9 days after March 27 is April 5, and today is 04/05/2018.
    Tomorrow is 04/06/2018.
  answer: (B)
  program: |-
    # What is today's date?
    from datetime import date
    from dateutil.relativedelta import relativedelta
    today = date(2018, 3, 27) + relativedelta(days=9)
    # What is tomorrow's date?
    tomorrow = today + relativedelta(days=1)
    ans = tomorrow.strftime("%m/%d/%Y")

- question: |-
    The library reopens the day after tomorrow, on January 1, 2006. What was the date one month ago in MM/DD/YYYY?
    (A) 12/01/2005
    (B) 12/30/2005
    (C) 11/30/2006
    (D) 11/30/2005
  reasoning: |-
    Today is 2 days before January 1, 2006, which is 12/30/2005.
    One month earlier was 11/30/2005.
  answer: (D)
  program: |-
    # What is today's date?
    from datetime import date
    from dateutil.relativedelta import relativedelta
    today = date(2006, 1, 1) - relativedelta(days=2)
    # What was the date one month ago?
    month_ago = today - relativedelta(months=1)
    ans = month_ago.strftime("%m/%d/%Y")

- question: |-
    Priya planted an oak on August 3, 1994. Yesterday it had stood for exactly 12 years. What was the date a week ago in MM/DD/YYYY?
    (A) 07/28/2006
    (B) 07/27/2006
    (C) 08/11/2006
    (D) 07/28/1994
  reasoning: |-
    Yesterday was 12 years after August 3, 1994, which is 08/03/2006, so today is 08/04/2006.
    July has 31 days, so 7 days earlier was 07/28/2006.
  answer: (A)
  program: |-
    # What is today's date?
    from datetime import date
    from dateutil.relativedelta import relativedelta
    yesterday = date(1994, 8, 3) + relativedelta(years=12)
    today = yesterday + relativedelta(days=1)
    # What was the date a week ago?
    week_ago = today - relativedelta(weeks=1)
    ans = week_ago.strftime("%m/%d/%Y")

- question: |-
    Today's train ticket is stamped 05/11/2021, with the day before the month. What was the date one year ago in MM/DD/YYYY?
    (A) 05/11/2020
    (B) 11/05/2022
    (C) 11/05/2020
    (D) 11/04/2020
  reasoning: |-
    The day comes first, so today is November 5, 2021.
    One year earlier was 11/05/2020.
  answer: (C)
  program: |-
    # What is today's date?
    from datetime import date
    from dateutil.relativedelta import relativedelta
    today = date(2021, 11, 5)
    # What was the date one year ago?
    year_ago = today - relativedelta(years=1)
    ans = year_ago.strftime("%m/%d/%Y")

- question: A course runs from February 20, 2024 to March 8, 2024. How many days does it last, counting both the first and the last?
  reasoning: |-
    February 2024 has 29 days, so March 8 is 9 + 8 = 17 days after February 20.
    Counting the first day too, the course lasts 17 + 1 = 18 days.
  answer: "18"
  program: |-
    # How many days after the start is the end?
    from datetime import date
    days_apart = (date(2024, 3, 8) - date(2024, 2, 20)).days
    # How many days is that with the first one?
    course_days = days_apart + 1
    ans = course_days
