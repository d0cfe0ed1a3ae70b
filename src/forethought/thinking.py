"""How models mark their thinking, and how a text is split into the thinking and the reply."""

import re
from collections.abc import Collection
from dataclasses import dataclass

import regex


@dataclass(frozen=True, slots=True)
class Tags:
    """What one family of models writes before and after its thinking, with the spacing that it was trained on."""

    opening: str
    closing: str

    def occur_in(self, text: str) -> bool:
        return self.opening.strip() in text or self.closing.strip() in text


THINK = Tags("<think>\n", "\n</think>\n\n")
HARMONY = Tags("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>")
FAMILIES = (
    THINK,
    HARMONY,
    Tags("[THINK]", "[/THINK]"),
    Tags("<|channel>thought\n", "<channel|>"),
    Tags("<seed:think>", "</seed:think>"),
    Tags("◁think▷", "◁/think▷"),
    Tags("<|START_THINKING|>", "<|END_THINKING|>"),
    Tags("<|begin_of_thought|>\n\n", "\n\n<|end_of_thought|>\n\n<|begin_of_solution|>\n\n"),
)
# Even where these are special tokens they cannot end a turn, so a prompt may hold them.
PLAIN_TAGS = ("<think>", "</think>", "[THINK]", "[/THINK]")

# The patterns that open and close each kind of thinking.
_PAIRS = [
    *((f"<{name}>", f"</{name}>") for name in ("think", "thinking", "thought", "reasoning", "scratchpad")),
    ("<seed:think>", "</seed:think>"),
    (r"(?-i:\[THINK\])", r"(?-i:\[/THINK\])"),
    ("◁think▷", "◁/think▷"),
    (r"<\|channel>thought", r"<channel\|>"),
    (r"<\|START_THINKING\|>", r"<\|END_THINKING\|>"),
    (r"<\|begin_of_thought\|>", r"<\|end_of_thought\|>|<\|begin_of_solution\|>"),
    (
        r"<\|channel\|>(?:analysis|commentary<\|message\|>)",
        r"<\|channel\|>final[\w ]{0,20}(?:<\|constrain\|>\w{1,20})?<\|message\|>",
    ),
]
_FRAMING = r"<\|start\|>assistant|<\|(?:end|message|return|end_of_solution)\|>"
_TAG = "|".join(f"(?P<open{n}>{pair[0]})|(?P<close{n}>{pair[1]})" for n, pair in enumerate(_PAIRS))
_TAGS = regex.compile(rf"(?i)(?=[<\[◁])(?:{_TAG}|(?P<framing>{_FRAMING}))")
# A server that drops Harmony's special tokens leaves "analysisWe need...assistantfinal42".
_BARE_START, _BARE_TAGS = "analysis", regex.compile("(?P<close>assistantfinal)|(?P<open>assistantanalysis)")
_MAYBE_TAG = re.compile("<[/|a-zA-Z]")
_IN_SENTENCE = regex.compile(r"(?r)[\p{L},:] $")
_BETWEEN_SENTENCES = regex.compile(r"(?r)(?:(?:^|[\d.!?。}$*>])\s*|\p{L})$")
_SENTENCE_GOES_ON = regex.compile(r"$| ?[.,;:)]| [a-z]")
_FENCE = regex.compile(r"(?m)```[\w+-]* *\r?$")
_LAST_ANSWER = regex.compile(r"(?r)(?<!\p{L} )<answer>")
_FINAL_HEADING = regex.compile(r"(?imr)^[#* ]*Final Answer(?:[*:]+|$)\s*")
_ENDS_BOXED = regex.compile(r"(?s)(?:(?!\n\n).)*?\\boxed(\{(?:[^{}]|(?1))*+\})[\s.$*\\)\]]*")
_TOKEN = regex.compile(r"<[^>]+>|\[\w+\]|◁\w+▷")
_PHI_REASONING = "Phi, an AI math expert"  # its template has no tag, and only these words set it apart
_CONCLUSION = 600  # characters that one may take
_LINE = 200  # characters before a tag that tell whether it is only mentioned


def tags_of(template: str, tokens: Collection[str]) -> tuple[Tags, bool]:
    """The tags that a checkpoint writes, and whether its chat template shows that it can think."""
    for tags in FAMILIES:
        if tags.occur_in(template):
            return tags, True
    spelt = (tags for tags in FAMILIES if any(token in tokens for token in _TOKEN.findall(tags.opening)[:1]))
    return next(spelt, THINK), _PHI_REASONING in template


def split(text: str, *, opened: bool = False) -> tuple[str, str]:
    """The thinking and the reply. A text with no thinking is the reply, unchanged.

    `opened` says that the prompt has opened the thinking. The reply is empty if the thinking never closed.
    """
    if not (opened or text.startswith(_BARE_START) or "THINK]" in text or "◁" in text or _MAYBE_TAG.search(text)):
        return "", text  # most replies, for a tenth of the time
    splitter = Splitter(opened=opened)
    splitter.feed(text, final=True)
    return splitter.result()


def conclusion(thinking: str) -> str:
    """The boxed answer under a "Final Answer" heading with which the thinking ends, if any.

    A model sometimes ends its turn there, and never closes its thinking. That passage is then all the reply it gives.
    """
    heading = _FINAL_HEADING.search(tail := thinking[-_CONCLUSION:])
    return tail[heading.start() :].strip() if heading and _ENDS_BOXED.fullmatch(tail, heading.end()) else ""


def reply_in(text: str) -> str:
    """What to read an answer from, given all that a model wrote."""
    thinking, reply = split(text)
    return reply or conclusion(thinking)


def unclosed(text: str, *, opened: bool = False) -> bool:
    """Whether the text ends while the model is still thinking."""
    splitter = Splitter(opened=opened)
    splitter.feed(text, final=True)
    return splitter.inside and not splitter.result()[1]


class Splitter:
    """Splits a text as it arrives. However the text is cut into pieces, `result` is what `split` gives.

    The reply is the last passage outside the thinking. So text that `feed` gave as reply can turn out to be thinking,
    as when a closing tag comes with no opening one. `passages` rises whenever the reply starts afresh.
    """

    def __init__(self, *, opened: bool = False) -> None:
        self.inside = opened  # whether the text so far ends in thinking
        self.passages = 0
        self._earlier: list[tuple[bool, str]] = []  # each finished passage, and whether it was thinking
        self._pieces: list[str] = []  # of the passage under way
        self._new: tuple[list[str], list[str]] = ([], [])
        self._held = ""
        self._kind = ""  # which pair opened the thinking, where that was seen
        self._tags: regex.Pattern[str] | None = _TAGS if opened else None  # the first word decides
        self._read, self._line, self._fenced = 0, "", False  # what the first `_read` pieces end in

    def feed(self, text: str, *, final: bool = False) -> tuple[str, str]:
        """The thinking and the reply that `text` adds. What may be part of a tag waits for more, or for `final`."""
        text, at, self._new = self._held + text, 0, ([], [])
        if not self._tags:
            if not final and _BARE_START.startswith(text):
                self._held = text
                return "", ""
            self._tags = _BARE_TAGS if text.startswith(_BARE_START) else _TAGS
            if regex.match(rf"{_BARE_START}\p{{L}}", text):
                self.inside, at = True, len(_BARE_START)
        while (tag := self._tags.search(text, at, partial=not final)) and tag[0]:
            self._add(text[at : tag.start()])
            at = tag.start()
            if tag.partial or not self._take(tag, text[tag.end() : tag.end() + 2], final):
                break
            at = tag.end()
        else:
            self._add(text[at:])
            at = len(text)
        self._held = text[at:]
        return "".join(self._new[0]), "".join(self._new[1])

    def close(self) -> None:
        """End the thinking here, as a closing tag would."""
        if self.inside:
            self._add(self._held)
            self._held = ""
            self._begin_passage(thinking=False, kind="")

    def result(self) -> tuple[str, str]:
        """The thinking and the reply so far."""
        earlier, last, reply = [text.strip() for _, text in self._earlier], "".join(self._pieces), ""
        if not self.inside:
            last, reply = "", last
            said = [place for place, (thought, _) in enumerate(self._earlier) if not thought]
            if said and not reply:  # it answered first, and thought afterwards
                reply = earlier.pop(said[-1])
        elif (answer := _LAST_ANSWER.search(last)) and not last[answer.end() :].partition("</answer>")[2].strip():
            last, reply = last[: answer.start()].strip(), last[answer.start() :]  # it forgot to close its thinking
        return "\n\n".join(filter(None, [*earlier, last])), reply

    def _add(self, text: str) -> None:
        if not self._pieces and (self.inside or self.passages):
            text = text.lstrip()
        if text:
            self._pieces.append(text)
            self._new[not self.inside].append(text)

    def _take(self, tag: regex.Match[str], after: str, final: bool) -> bool:
        """Act on a tag, or keep it as text. False if that depends on text which is yet to come."""
        name = tag.lastgroup or ""
        role = name.rstrip("0123456789")
        kind = name.removeprefix(role)
        if self.inside and role == "open":
            mentioned: bool | None = bool(self._pieces) and "|" not in tag[0] and self._tags is _TAGS
        elif self.inside and role == "close" and self._kind not in ("", kind):
            mentioned = True
        else:
            mentioned = self._mentioned(role == "open", after if final or len(after) == 2 else None)
        if mentioned:
            self._add(tag[0])
        elif mentioned is not None and role != "framing":
            self._begin_passage(thinking=role == "open", kind=kind)
        return mentioned is not None

    def _begin_passage(self, *, thinking: bool, kind: str) -> None:
        if (text := "".join(self._pieces)).strip():
            self._earlier.append((self.inside or not thinking, text))
        self.inside, self._kind, self._pieces = thinking, kind, []
        self._read, self._line, self._fenced = 0, "", False
        self.passages += 1

    def _mentioned(self, opens: bool, after: str | None) -> bool | None:
        """Whether a tag at this place is part of a sentence or of code. `None` if that depends on what follows."""
        unread, self._read = "".join(self._pieces[self._read :]), len(self._pieces)
        self._fenced ^= len(_FENCE.findall(unread)) % 2 == 1
        self._line = (self._line + unread).rpartition("\n")[2][-_LINE:]
        line = self._line.replace("```", "")
        if self.inside:  # hardly anything keeps thinking from closing
            if not line.endswith(("`", "'", '"')):
                return False
            return None if after is None else after[:1] == line[-1] and after != "``"
        if self._fenced or line.count("`") % 2 or line.count('"') % 2 or line.endswith((" '", "('", "['", "(")):
            return True
        if opens:
            return not _BETWEEN_SENTENCES.search(line)
        if any((tag.lastgroup or "").startswith("open") for tag in _TAGS.finditer(line)):
            return True
        if not _IN_SENTENCE.search(line):
            return False
        return None if after is None else bool(_SENTENCE_GOES_ON.match(after))
