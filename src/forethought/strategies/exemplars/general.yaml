- question: Say "tick tock" three times, and then say "ring".
  reasoning: |-
    Three times "tick tock" is: tick tock tick tock tick tock.
    Then "ring" goes at the end.
  answer: tick tock tick tock tick tock ring
  program: |-
    # What is said three times?
    words = ["tick tock"] * 3
    # What is the whole, with its ending?
    words.append("ring")
    ans = " ".join(words)

- question: A printer makes 24 pages a minute. How many minutes does it need for 4 reports of 90 pages each?
  reasoning: |-
    The reports have 4 * 90 = 360 pages.
    They take 360 / 24 = 15 minutes.
  answer: "15"
  program: |-
    # How many pages are there?
    pages = 4 * 90
    # How many minutes do they take?
    minutes = pages / 24
    ans = minutes

- question: Count from one to four in words, and say "clap" after each even number.
  reasoning: |-
    The numbers are one, two, three and four.
    The even ones are two and four, so "clap" follows each of those.
  answer: one two clap three four clap
  program: |-
    # What are the numbers?
    numbers = ["one", "two", "three", "four"]
    # What is said, with a clap after each even one?
    words = []
    for count, number in enumerate(numbers, start=1):
        words.append(number)
        if count % 2 == 0:
            words.append("clap")
    ans = " ".join(words)

- question: |-
    Ada is 150 cm tall. Ben is 8 cm taller than Ada, and Cleo is 5 cm shorter than Ben. Who is the second tallest?
    (A) Ada
    (B) Ben
    (C) Cleo
  reasoning: |-
    Ben is 150 + 8 = 158 cm tall, and Cleo is 158 - 5 = 153 cm tall.
    From the tallest, the order is Ben, Cleo, Ada, so Cleo is second.
  answer: (C)
  program: |-
    # How tall is each of them?
    heights = {"Ada": 150, "Ben": 150 + 8, "Cleo": 150 + 8 - 5}
    # Who is the second tallest?
    tallest_first = sorted(heights, key=heights.get, reverse=True)
    ans = tallest_first[1]

- question: Which word do the first letters of "lions eat after feasting" spell?
  reasoning: |-
    The first letters are l, e, a and f.
    Together they spell "leaf".
  answer: leaf
  program: |-
    # What are the first letters?
    first_letters = [word[0] for word in "lions eat after feasting".split()]
    # Which word do they spell?
    ans = "".join(first_letters)
