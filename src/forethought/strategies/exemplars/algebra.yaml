- question: |-
    A ferry takes 3 hours to go down a river and 5 hours to come back. The river flows at 4 km/h. What is the ferry's speed in still water?
    (A) 12 km/h
    (B) 14 km/h
    (C) 16 km/h
    (D) 18 km/h
    (E) 20 km/h
  reasoning: |-
    With a speed of v in still water, both trips cover the same distance, so 3(v + 4) = 5(v - 4).
    Then 3v + 12 = 5v - 20, so 2v = 32 and v = 16 km/h.
  answer: (C)
  program: |-
    # Which equation says that both trips cover the same distance?
    from sympy import Eq, solve, symbols
    speed = symbols("speed")
    same_distance = Eq(3 * (speed + 4), 5 * (speed - 4))
    # Which speed solves it?
    still_water_speed = solve(same_distance, speed)[0]
    ans = still_water_speed

- question: What is the sum of the squares of the roots of $2x^2 - 7x + 3 = 0$?
  reasoning: |-
    The left side factors as $(2x - 1)(x - 3)$, so the roots are $\frac{1}{2}$ and $3$.
    The sum of their squares is $\frac{1}{4} + 9 = \frac{37}{4}$.
  answer: $\frac{37}{4}$
  program: |-
    # What are the roots?
    from sympy import solve, symbols
    x = symbols("x")
    roots = solve(2 * x**2 - 7 * x + 3, x)
    # What is the sum of their squares?
    sum_of_squares = sum(root**2 for root in roots)
    ans = sum_of_squares

- question: |-
    A theater sold 90 tickets for $810. An adult's ticket costs $12 and a child's costs $7. How many children's tickets were sold?
    (A) 36
    (B) 54
    (C) 45
    (D) 60
    (E) 48
  reasoning: |-
    With a adults and c children, a + c = 90 and 12a + 7c = 810.
    Putting a = 90 - c into the second equation gives 1080 - 5c = 810, so c = 54.
  answer: (B)
  program: |-
    # Which equations give the number of tickets and the takings?
    from sympy import Eq, solve, symbols
    adults, children = symbols("adults children")
    equations = [Eq(adults + children, 90), Eq(12 * adults + 7 * children, 810)]
    # How many children's tickets solve them?
    tickets = solve(equations, [adults, children])
    ans = tickets[children]

- question: How many positive integers below $200$ are multiples of $6$ but not of $4$?
  reasoning: |-
    The multiples of 6 below 200 run from 6 to 198, so there are 198 / 6 = 33 of them.
    Those that 4 also divides are the 16 multiples of 12 up to 192, which leaves 33 - 16 = 17.
  answer: "17"
  program: |-
    # What are the multiples of 6 below 200?
    multiples_of_six = range(6, 200, 6)
    # How many of them are not multiples of 4?
    wanted = [number for number in multiples_of_six if number % 4 != 0]
    ans = len(wanted)

- question: |-
    A jar holds 5 green and 4 white beads. Two beads are drawn without replacement. What is the probability that they have the same color?
    (A) 5/18
    (B) 1/2
    (C) 5/9
    (D) 4/9
    (E) 1/6
  reasoning: |-
    There are 9 * 8 / 2 = 36 pairs of beads.
    Of these, 10 are both green and 6 are both white, so 10 + 6 = 16 pairs match.
    The probability is 16/36 = 4/9.
  answer: (D)
  program: |-
    # How many pairs of beads are there?
    from sympy import binomial
    all_pairs = binomial(9, 2)
    # How many pairs have one color?
    matching_pairs = binomial(5, 2) + binomial(4, 2)
    # What is the probability?
    probability = matching_pairs / all_pairs
    ans = probability
