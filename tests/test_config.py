import pytest

from forethought.config import resolve
from forethought.errors import InputError

BLOCKS = """
models:
  big:
    model_name: "/models/big"
    model_type: "reasoning"
    generation_params: {max_new_tokens: 2048, temperature: 0.6, top_p: 0.95}
  small:
    model_name: "org/small"
    generation_params: {do_sample: false}
adaptive_branching:
  enabled: true
  min_branches: 2
  max_branches: 10
  default_branches: 4
  prefill_analysis: {entropy_threshold: 0.9, kl_divergence_threshold: 0.4, confidence_threshold: 0.6}
"""


@pytest.fixture
def from_file(tmp_path):
    def load(text, encoding="utf-8", **flags):
        (tmp_path / "settings.yaml").write_text(text, encoding=encoding)
        return resolve({"config": tmp_path / "settings.yaml", **flags})

    return load


def test_a_mistyped_entry_suggests_the_near_match(from_file):
    with pytest.raises(InputError, match="Did you mean 'small'"):
        from_file(BLOCKS, model="smal")
    assert from_file(BLOCKS, model="smal", base_url="http://localhost:8000/v1").model == "smal"
    assert from_file(BLOCKS, model="gpt2").model == "gpt2"


def test_the_model_flag_picks_an_entry_and_other_flags_override_it(from_file):
    settings = from_file(BLOCKS, model="big", temperature=0.2)
    assert (settings.model, settings.max_tokens, settings.temperature, settings.top_p) == (
        "/models/big",
        2048,
        0.2,
        0.95,
    )
    assert (settings.min_branches, settings.max_branches, settings.default_branches) == (2, 10, 4)
    assert (settings.entropy_threshold, settings.kl_divergence_threshold, settings.confidence_threshold) == (
        0.9,
        0.4,
        0.6,
    )
    assert from_file(BLOCKS, model="small").temperature == 0
    assert from_file(BLOCKS, model="org/other").max_tokens is None


def test_a_lone_entry_needs_no_naming_and_disabled_branching_is_a_fixed_vote(from_file):
    settings = from_file("models: {only: {model_name: org/only}}\nadaptive_branching: {enabled: false}")
    assert (settings.model, settings.strategy) == ("org/only", "vote")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_people_type_it(from_file, tmp_path, encoding):
    settings = from_file("# mine\r\n\r\nMax-Branches: 5\r\ntop_p:\r\nexemplars: shots.csv\r\nstrategy: Vote", encoding)
    assert (settings.max_branches, settings.exemplars, settings.strategy) == (5, tmp_path / "shots.csv", "vote")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("temprature: 1", "Did you mean 'temperature'"),
        ("adaptive_branching: {prefill_analysis: {entropy_treshold: 1}}", "Did you mean 'entropy_threshold'"),
        ("models: {a: {generation_params: {max_new_token: 1}}}", "Did you mean 'max_new_tokens'"),
        (BLOCKS, "several models"),
        ("seed: 1\nseed: 2", "line 2: 'seed' is given twice"),
        ("seed:1", "space after each colon"),
        ("seed: [", "not valid YAML"),
        ("seed: !!python/object/apply:os.getpid []", "not valid YAML"),
        ("top_p: 2", "top_p cannot be 2"),
        ("temperature: .nan", "temperature cannot be nan"),
        ("branches: yes", "branches cannot be True"),
        ("{min_branches: 5, max_branches: 2}", r"min_branches \(5\) is above max_branches \(2\)"),
        ("prompt: Solve it", r"must contain \{question\}"),
        ("stop_regex: (", "not a regular expression"),
        pytest.param("#" * 2**21, "larger than", id="huge"),
    ],
)
def test_a_bad_file_names_the_cause(from_file, text, message):
    with pytest.raises(InputError, match=message):
        from_file(text)


def test_an_unknown_keyword_suggests_the_near_match():
    with pytest.raises(InputError, match="Did you mean 'max_branches'"):
        resolve({"max_branchs": None})


def test_entries_may_build_on_each_other_with_anchors(from_file):
    text = "models:\n  a:\n    generation_params: &warm {<<: {top_k: 5, temperature: 0.1}, temperature: 0.9}\n"
    settings = from_file(text + "  b: {<<: *warm, seed: 3}\n", model="b")
    assert (settings.top_k, settings.temperature, settings.seed) == (5, 0.9, 3)
