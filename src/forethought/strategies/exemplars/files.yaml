- question: |-
    File server.log:
    INFO started
    ERROR disk full
    ERROR no route

    How many errors were logged?
  reasoning: |-
    The errors are "disk full" and "no route".
    That makes 2 errors.
  answer: "2"
  program: |-
    # What are the lines of the log?
    lines = open("server.log").read().splitlines()
    # How many of them are errors?
    ans = sum(line.startswith("ERROR") for line in lines)

- question: |-
    File stock.json:
    {"bolts": 40, "nuts": 25}

    How many parts are in stock?
  reasoning: |-
    There are 40 bolts and 25 nuts.
    Together they are 40 + 25 = 65.
  answer: "65"
  program: |-
    # What is in stock?
    import json
    stock = json.load(open("stock.json"))
    # How many parts is that?
    ans = sum(stock.values())

- question: |-
    File readings.txt:
    12.5
    14
    9.5

    What is the mean reading?
  reasoning: |-
    The readings add up to 12.5 + 14 + 9.5 = 36.
    Their mean is 36 / 3 = 12.
  answer: "12"
  program: |-
    # What are the readings?
    readings = [float(word) for word in open("readings.txt").read().split()]
    # What is their mean?
    ans = sum(readings) / len(readings)

- question: |-
    File visitors.txt:
    Lena
    Marco
    Lena

    Who came most often?
  reasoning: |-
    Lena came twice, and Marco once.
    So Lena came most often.
  answer: Lena
  program: |-
    # How often did each visitor come?
    visits = Counter(open("visitors.txt").read().splitlines())
    # Who came most often?
    ans = visits.most_common(1)[0][0]
