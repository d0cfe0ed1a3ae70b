"""Chat templates and tokenizers of the kinds that real checkpoints have."""

import subprocess
import sys
from types import SimpleNamespace

import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from forethought import InputError
from forethought.backends import open_model
from forethought.backends.chat import Checkpoint
from forethought.backends.places import locate
from forethought.engine.text import Transcript
from forethought.model import Message, Prompt, Sampling
from forethought.settings import ModelOptions
from tests.engine import tiny

PROMPT = Prompt((Message("user", "What is 2 + 2?"),))
TURNS = "{% for m in messages %}{{ m.role }}: {{ m.content | trim }}\n{% endfor %}assistant:"
SWITCHED = TURNS + "{% if enable_thinking is defined and not enable_thinking %}<think></think>{% endif %}"
THINKING = {
    "switched": SWITCHED,
    "switched, and explained in a system message": "system: Think between <think> and </think>.\n" + SWITCHED,
    "opened by the template": TURNS + "<think>",
    "switched under another name": SWITCHED.replace("enable_thinking", "thinking"),
    "opened by the model": TURNS.replace("m.content", "m.content.split('</think>')[-1]"),
}


@pytest.mark.parametrize("kind", THINKING)
def test_thinking_has_a_switch_and_sets_the_token_limit(tmp_path, kind):
    tiny.save(tmp_path, chat_template=THINKING[kind])
    on, off = tiny.local(tmp_path), tiny.local(tmp_path, thinking=False)
    assert (on.info.thinks, on.info.sampling.max_tokens) == (True, 32768)
    assert (off.info.thinks, off.info.sampling.max_tokens) == (False, 512)
    assert "</think>" not in on.render(PROMPT).partition("assistant:")[2]
    assert "".join(off.render(PROMPT).partition("assistant:")[2].split()) == "<think></think>"


@pytest.mark.parametrize(
    ("template", "thinks"),
    [
        ("{% if enable_thinking %}<|think|>{% endif %}{# <channel|> #}" + TURNS, [False, True, False]),
        ("{{ reasoning_effort | default('none') }}{# [THINK] #}" + TURNS, [False, True, False]),
        (TURNS + "{{ '<think>' if thinking else '</think>' }}", [False, True, False]),
        ("{# <|channel|>analysis<|message|> #}" + TURNS, [True, True, False]),
        ("Your name is Phi, an AI math expert. " + TURNS, [True, True, False]),
        (TURNS, [False, False, False]),
    ],
    ids=["gemma", "mistral", "deepseek", "harmony", "phi", "plain"],
)
def test_whether_a_model_thinks_by_default_and_when_told_is_read_from_its_template(tmp_path, template, thinks):
    tiny.save(tmp_path, chat_template=template)
    checkpoints = [Checkpoint(ModelOptions(model=str(tmp_path), thinking=each)) for each in (None, True, False)]
    assert [checkpoint.thinks for checkpoint in checkpoints] == thinks
    assert len({checkpoint.render(PROMPT) for checkpoint in checkpoints}) == len(set(thinks))


@pytest.mark.parametrize(
    ("template", "ending"),
    [
        (SWITCHED, "<think>\n2 and 2 make\n</think>\n\nSo"),
        (TURNS + "<think>", "<think>2 and 2 make\n</think>\n\nSo"),
        ("{# [THINK] #}" + TURNS, "[THINK]2 and 2 make[/THINK]So"),
    ],
)
def test_earlier_thinking_is_given_back_in_the_model_s_own_tags(tmp_path, template, ending):
    tiny.save(tmp_path, chat_template=template)
    rendered = tiny.local(tmp_path).render(Prompt(PROMPT.messages, "\n\nSo", thinking="2 and 2 make"))
    assert rendered.partition("assistant:")[2] == ending


def test_a_thinking_model_s_default_limit_shrinks_to_fit_the_cache_and_says_so(tmp_path):
    tiny.save(tmp_path, chat_template=SWITCHED, max_position_embeddings=40_960)
    model = tiny.local(tmp_path, cache_memory=0.005)  # about 10,000 tokens
    assert model.info.sampling.max_tokens == 4096
    assert "lowered to 4,096" in model.info.notes[-1]


def test_thinking_tags_stay_in_the_text_where_they_are_special_tokens(tmp_path):
    tiny.save(tmp_path, chat_template=SWITCHED, vocab_size=260)
    tokenizer = AutoTokenizer.from_pretrained(tmp_path)
    tokenizer.add_tokens(["<think>", "</think>", "<pad>"], special_tokens=True)
    tokenizer.save_pretrained(tmp_path)
    checkpoint = tiny.local(tmp_path).checkpoint
    assert checkpoint.decode(tokenizer.encode("<think>5</think><pad>4")) == "<think>5</think>4"
    assert checkpoint.encode(Prompt(PROMPT.messages, "</think>"))[-1] == tokenizer.convert_tokens_to_ids("</think>")


def test_a_template_that_states_the_date_gives_the_same_prompt_every_day(tmp_path):
    tiny.save(tmp_path, chat_template="Today is {{ strftime_now('%d %b %Y') }}.\n" + TURNS)
    assert tiny.local(tmp_path).render(PROMPT).startswith("Today is 01 Jan 2025.")


def test_a_template_that_reads_only_lists_of_parts_is_still_given_the_question(tmp_path):
    parts = "{% for part in m.content if part.type == 'text' %}{{ part.text }}{% endfor %}"
    tiny.save(tmp_path, chat_template=TURNS.replace("{{ m.content | trim }}", parts))
    assert "user: What is 2 + 2?" in tiny.local(tmp_path).render(PROMPT)


def test_the_question_is_found_where_a_template_trims_it(tmp_path):
    tiny.save(tmp_path, chat_template=TURNS)
    checkpoint, prompt = tiny.local(tmp_path).checkpoint, Prompt((Message("user", " Why? \n"),))
    assert checkpoint.question_span(prompt, "Why?") == range(len("user: "), len("user: Why?"))


def test_sentencepiece_spaces_and_bytes_are_spelt_as_in_one_decoding(tmp_path):
    tiny.save(tmp_path)
    pieces = ["▁", "▁is", "i", "s", "1", "2", *(f"<0x{byte:02X}>" for byte in "\n€".encode())]
    tokenizer = Tokenizer(models.BPE({piece: n for n, piece in enumerate(pieces)}, [], byte_fallback=True))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", left=1)]
    tokenizer.decoder = decoders.Sequence(steps)
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="</s>").save_pretrained(tmp_path)
    transcript = Transcript(tiny.local(tmp_path).checkpoint.decode, [1], Sampling(99))
    for token in [1, 0, 4, 5, 6, 7, 8, 9, 0, 0, 1]:
        transcript.add(token)
    assert transcript.close() == ("", " is 12\n€   is")


def test_a_name_that_no_folder_could_have_is_refused():
    with pytest.raises(InputError):
        locate("What is 2 + 2? " * 30)


def test_a_cached_model_costs_one_question_to_the_hub(tmp_path, monkeypatch):
    repository, commit, asked = tmp_path / "models--some--model", "c" * 40, []
    (repository / "snapshots" / commit).mkdir(parents=True)
    (repository / "snapshots" / commit / "config.json").write_text("{}")
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)

    def metadata(url, **_):
        asked.append(url)
        return SimpleNamespace(commit_hash=commit)

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    for module in ("huggingface_hub", "huggingface_hub.file_download"):
        monkeypatch.setattr(f"{module}.get_hf_file_metadata", metadata)
    monkeypatch.setattr("forethought.backends.local.LocalModel", lambda options, place: place)
    assert open_model(ModelOptions(model="some/model")).fetching == {"revision": commit, "local_files_only": False}
    assert len(asked) == 1


def test_a_model_can_be_located_before_torch_is_imported():
    check = "import sys, forethought.backends.chat; sys.exit(bool({'torch', 'transformers'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0
