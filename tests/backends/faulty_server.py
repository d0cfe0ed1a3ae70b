"""A Chat Completions server on loopback whose habits and faults a test chooses. A token is a word.

It keeps its own bill of all that it generates, whether or not the client gets it.
"""

import itertools
import json
import random
import threading
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

FAULTS = ("429", "500", "stall", "stall midway", "cut", "clean cut", "error in 200", "error midway")
# "overrun" takes no notice of the token limit, and "no usage" sends a whole reply without its count.
MORE_FAULTS = (*FAULTS, "503", "504", "empty", "empty deltas", "overrun", "no usage")
CONTEXT = 2048


@dataclass
class Refusal:
    status: int
    body: object
    headers: dict = field(default_factory=dict)


def refusal(status, message, headers=None, **fields):
    return Refusal(status, {"error": {"message": message, **fields}}, headers or {})


def words(body, index):
    """Choice i is seeded with seed + i, as real servers do it. A story does not end."""
    draw = random.Random(body.get("seed", random.random()) + index if body.get("temperature", 1) else 0)
    length = 10**5 if "story" in body["messages"][-1]["content"] else draw.randint(20, 40)
    return (f"w{draw.randrange(10**6)} " for _ in range(length))


class FaultyServer(ThreadingHTTPServer):
    """`before(body)` may give a `Refusal`, one of `MORE_FAULTS`, or raw bytes to send with a 200.

    `usage` is "total", "each" (a count after each choice), "apart" (thinking is only in the total) or `None`.
    Each choice first thinks for up to `hidden` tokens that are not sent, and `together` tokens go in one chunk.
    `cached` is the share of a prompt that is read from the cache once the server has seen it.
    """

    request_queue_size = 256

    def __init__(
        self,
        before=None,
        script=words,
        usage="total",
        most_choices=128,
        whole=False,
        pace=0.0,
        turns=1000,
        hidden=0,
        together=1,
        cached=0.0,
    ):
        super().__init__(("127.0.0.1", 0), Handler)
        self.before = before or (lambda body: None)
        self.script, self.usage, self.most_choices, self.whole, self.pace = script, usage, most_choices, whole, pace
        self.hidden, self.together, self.cached = hidden, together, cached
        self.says = {}  # fields of every event, such as `model` and `system_fingerprint`
        self.bill = defaultdict(Counter)  # by model: prompt, cached, generated and hidden tokens, and the overrun
        self.seen = set()  # prompts
        self.turns = threading.Semaphore(turns)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.bodies, self.headers, self.paths = [], [], []
        self.delivered = []  # the text of each choice of each reply that was sent to its end
        self.prompt_tokens = self.completion_tokens = 0  # of those replies
        self.running = self.most_running = 0  # choices
        self.hung_up = threading.Event()
        self.closing = threading.Event()
        self.lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def billed(self, *kinds):
        """The tokens of these kinds over all models; prompt and generated ones if none is named."""
        with self.lock:
            return sum(bill[kind] for bill in self.bill.values() for kind in kinds or ("prompt", "generated"))

    def money(self, prices):
        """`prices` gives each model's input, output and cached input price, for a million tokens."""
        with self.lock:
            return (
                sum(
                    (bill["prompt"] - bill["cached"]) * prices[model][0]
                    + bill["generated"] * prices[model][1]
                    + bill["cached"] * prices[model][2]
                    for model, bill in self.bill.items()
                )
                / 1e6
            )

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients hang up on purpose here."""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        with server.lock:
            server.bodies.append(body)
            server.headers.append(self.headers)
            server.paths.append(self.path)
            fault = server.before(body)
        self.prompt_tokens = sum(len(str(message["content"]).split()) + 3 for message in body.get("messages", ()))
        if self.prompt_tokens > CONTEXT:
            fault = refusal(400, f"This model's maximum context length is {CONTEXT} tokens.")
        elif fault in ("429", "500", "503"):
            fault = refusal(int(fault), "Not now", {"Retry-After": "0"})
        elif fault == "error in 200":
            fault = refusal(200, "The provider is down", code=502)
        if isinstance(fault, Refusal):
            self.send_whole(fault.status, json.dumps(fault.body).encode(), fault.headers)
        elif isinstance(fault, bytes):
            self.send_whole(200, fault)
        elif fault == "empty":
            self.send_whole(200, b'{"choices": [{"message": {"content": ""}, "finish_reason": "stop"}]}')
        elif fault in ("stall", "504"):  # the model writes its reply, and none of it gets through
            for choice in self.begin(body, fault):
                choice.whole()
            if fault == "504":
                self.send_whole(504, b"Gateway Timeout")
            else:
                server.closing.wait()
        else:
            try:
                with server.turns:
                    self.complete(body, fault)
            except OSError:
                server.hung_up.set()
                self.close_connection = True

    def send_whole(self, status, data, headers=None):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(data), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def send(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def event(self, **event):
        self.send(f"data: {json.dumps(event | self.server.says, ensure_ascii=False)}\n\n".encode())

    def begin(self, body, fault):
        server, prompt = self.server, str((body["model"], body["messages"]))

        def charge(**tokens):
            with server.lock:
                server.bill[body["model"]].update(tokens)

        self.cached = int(self.prompt_tokens * server.cached) if prompt in server.seen else 0
        server.seen.add(prompt)
        charge(prompt=self.prompt_tokens, cached=self.cached)
        limit = body.get("max_tokens") or body.get("max_completion_tokens") or CONTEXT - self.prompt_tokens
        count = min(body.get("n", 1), server.most_choices)
        return [Choice(index, server, limit, body, charge, fault == "overrun") for index in range(count)]

    def complete(self, body, fault):
        server, choices = self.server, self.begin(body, fault)
        count = len(choices)
        if server.whole or not body.get("stream"):
            replies = [choice.whole() for choice in choices]
            self.record(choices)
            self.send_whole(
                200, json.dumps({"choices": replies, "usage": self.usage(choices), **server.says}, indent=1).encode()
            )
            return
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        with server.lock:
            server.running += count
            server.most_running = max(server.most_running, server.running)
        try:
            whole = self.stream(choices, fault)
        finally:
            with server.lock:
                server.running -= count
        if whole:
            self.record(choices)
            if server.usage in ("total", "apart") and body.get("stream_options") and fault != "no usage":
                self.event(choices=[], usage=self.usage(choices))
            self.send(b"data: [DONE]\n\n")
        self.close_connection = fault == "cut"  # to close after a whole response would race the client's next call
        if not self.close_connection:
            self.send(b"")

    def stream(self, choices, fault):
        for choice in choices:
            self.event(choices=[{"index": choice.index, "delta": {"role": "assistant", "content": None}}])
        while running := [choice for choice in choices if not choice.reason]:
            if fault not in (None, "overrun", "no usage") and choices[0].tokens - choices[0].hidden >= 5:
                while fault in ("stall midway", "empty deltas") and not self.server.closing.wait(0.05):
                    self.send(b": keep-alive\n\n")
                    if fault == "empty deltas":
                        self.event(choices=[{"index": 0, "delta": {"content": ""}}])
                if fault == "error midway":
                    self.event(error={"message": "The engine died", "code": 500})
                return False
            for choice in running:
                self.event(choices=[choice.step()])
                if choice.reason and self.server.usage == "each":
                    self.event(choices=[], usage=self.usage([choice]))
            if self.server.pace:
                self.server.closing.wait(self.server.pace)
        return True

    def usage(self, choices):
        generated, hidden = sum(choice.tokens for choice in choices), sum(choice.hidden for choice in choices)
        return {
            "prompt_tokens": self.prompt_tokens,
            "completion_tokens": generated - hidden * (self.server.usage == "apart"),
            "total_tokens": self.prompt_tokens + generated,
            "prompt_tokens_details": {"cached_tokens": self.cached},
            "completion_tokens_details": {"reasoning_tokens": hidden},
        }

    def record(self, choices):
        with self.server.lock:
            self.server.delivered += [choice.text for choice in choices]
            self.server.prompt_tokens += self.prompt_tokens
            self.server.completion_tokens += sum(choice.tokens for choice in choices)


class Choice:
    """Plays a script of pieces: content as text, or a whole delta. Stop strings are left to the client."""

    def __init__(self, index, server, limit, body, charge, overruns):
        self.index, self.limit, self.charge, self.together = index, limit, charge, server.together
        self.pieces, self.logprobs = iter(server.script(body, index)), body.get("logprobs") and server.together == 1
        self.alternatives = body.get("top_logprobs", 0)
        if overruns:
            self.pieces = itertools.chain(self.pieces, itertools.repeat("more "))
        self.end = 2 * limit if overruns else limit
        self.tokens = self.hidden = min(limit, random.Random(f"{body.get('seed')} {index}").randint(0, server.hidden))
        self.text, self.reason = "", None
        charge(generated=self.hidden, hidden=self.hidden)

    def step(self):
        pieces = list(itertools.islice(self.pieces, min(self.together, self.end - self.tokens)))
        if not pieces:
            self.reason = "length" if self.tokens == self.end else "stop"
        tokens = len(pieces) or int(self.reason == "stop")
        self.tokens += tokens
        self.charge(generated=tokens, overrun=min(tokens, max(0, self.tokens - self.limit)))
        if self.reason:
            return {"index": self.index, "delta": {}, "finish_reason": self.reason}
        delta = {"content": "".join(pieces)} if isinstance(pieces[0], str) else pieces[0]
        self.text += delta["content"] if isinstance(delta.get("content"), str) else ""
        entry = {"token": delta.get("content"), "logprob": -0.5}
        top = [entry, *({"token": word, "logprob": -1.5} for word in (" no", "No", "Maybe"))][: self.alternatives]
        logprobs = {"content": [entry | {"top_logprobs": top}]} if self.logprobs else None
        return {"index": self.index, "delta": delta, "logprobs": logprobs}

    def whole(self):
        while not self.reason:
            self.step()
        return {"index": self.index, "message": {"content": self.text}, "finish_reason": self.reason}


def every_fifth_call(faults=FAULTS):
    """A `before` that gives a fifth of calls a fault, each kind in turn."""
    plan = itertools.cycle([step for fault in faults for step in (None, fault, None, None, None)])
    return lambda body: next(plan)


def in_turn(*answers):
    """A `before` that gives these answers to the first calls."""
    answers = iter(answers)
    return lambda body: next(answers, None)


def at_random(seed, share=0.25, faults=MORE_FAULTS):
    """A `before` that gives a share of calls a fault. Which ones does not depend on the order in which they come."""
    attempts = Counter()

    def before(body):
        attempts[call := json.dumps(body, sort_keys=True)] += 1
        draw = random.Random(f"{seed} {call} {attempts[call]}")
        return draw.choice(faults) if draw.random() < share else None

    return before


def unruly_server(seed, share=0.25, faults=MORE_FAULTS, **habits):
    """A server whose habits and faults all follow from `seed`. Give its client a short time-out, for the stalls."""
    draw = random.Random(seed)
    chosen = {
        "usage": draw.choice(["total", "each", "apart"]),
        "hidden": draw.choice([0, 40]),
        "together": draw.choice([1, 4]),
        "cached": draw.choice([0, 0.5]),
        "most_choices": draw.choice([1, 128, 128]),
    }
    return FaultyServer(at_random(seed, share, faults), **chosen | habits)
