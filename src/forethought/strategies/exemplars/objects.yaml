- question: |-
    On a shelf stand, in a row, a white vase, a green clock, an orange candle and a black radio. What color is the thing just to the left of the candle?
    (A) white
    (B) green
    (C) orange
    (D) black
  reasoning: |-
    From the left, the things are: vase, clock, candle, radio.
    The candle is third, so the thing to its left is the second, the clock, which is green.
  answer: (B)
  program: |-
    # What are the things, from left to right?
    names = ["vase", "clock", "candle", "radio"]
    colors = ["white", "green", "orange", "black"]
    # What color is the thing to the left of the candle?
    position = names.index("candle") - 1
    ans = colors[position]

- question: My shed holds two hammers, a bicycle, a saw, three flowerpots, four screwdrivers and a wrench. How many tools does it hold?
  reasoning: |-
    The tools are 2 hammers, 1 saw, 4 screwdrivers and 1 wrench.
    That makes 2 + 1 + 4 + 1 = 8 tools.
  answer: "8"
  program: |-
    # Which of the things are tools?
    tools = {"hammer": 2, "saw": 1, "screwdriver": 4, "wrench": 1}
    # How many are there in all?
    ans = sum(tools.values())

- question: |-
    This table lists the otters at a shelter:
    name, age, weight (kg)
    Pip, 3, 7
    Moss, 6, 10
    Juno, 4, 12
    Then Reed arrives, who is 2 and weighs 9 kg. Which is the heaviest otter under 4 years old?
    (A) Pip
    (B) Moss
    (C) Juno
    (D) Reed
  reasoning: |-
    With Reed, the otters are Pip, Moss, Juno and Reed.
    Those under 4 are Pip, who weighs 7 kg, and Reed, who weighs 9 kg.
    Reed is the heavier.
  answer: (D)
  program: |-
    # Which otters are there now?
    otters = [("Pip", 3, 7), ("Moss", 6, 10), ("Juno", 4, 12), ("Reed", 2, 9)]
    # Which are under 4 years old?
    young_weights = {name: weight for name, age, weight in otters if age < 4}
    # Which of those is the heaviest?
    ans = max(young_weights, key=young_weights.get)

- question: |-
    A drawer holds two red socks, three blue socks, one red glove and four blue scarves. If I take out all the socks, how many red things are left?
    (A) zero
    (B) one
    (C) two
    (D) three
  reasoning: |-
    The drawer holds 2 red socks, 3 blue socks, 1 red glove and 4 blue scarves.
    Without the socks, 1 red glove and 4 blue scarves are left.
    Only the one glove is red.
  answer: (B)
  program: |-
    # What is in the drawer?
    things = [("red", "sock")] * 2 + [("blue", "sock")] * 3 + [("red", "glove")] + [("blue", "scarf")] * 4
    # What is left without the socks?
    colors_left = [color for color, name in things if name != "sock"]
    # How many of those are red?
    ans = colors_left.count("red")

- question: |-
    On the bench lie a yellow kite, a gray helmet and a pink bottle. Is the helmet pink?
    (A) yes
    (B) no
  reasoning: |-
    The kite is yellow, the helmet is gray and the bottle is pink.
    The helmet is gray, so it is not pink.
  answer: (B)
  program: |-
    # What color is each thing?
    colors = {"kite": "yellow", "helmet": "gray", "bottle": "pink"}
    # Is the helmet pink?
    ans = "yes" if colors["helmet"] == "pink" else "no"
