"""What a program can do with the tables, files and packages that it is given, and what stays closed."""

import pytest

from forethought.errors import InputError
from forethought.sandbox import Attachment, require_package, run_program, sandbox_identity
from forethought.sandbox.attachments import Layout

SALES = Attachment(
    "sales",
    b"code,day,units\n02134,2024-02-29,3\nNA,2024-03-01,4\n",
    layout=Layout(("text", "date", "integer"), labelled=False),
)
NOTES = Attachment("notes.txt", b"one\ntwo\n")


@pytest.fixture(autouse=True)
def _confined():
    if sandbox_identity() != "kernel":
        pytest.skip("this kernel cannot confine a program")


def run(code):
    return run_program(code, attachments=[SALES, NOTES], timeout=30)


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("ans = sales['units'].sum()", "7"),
        ("ans = df['code']", "02134, NA"),
        ("ans = len(pd.read_csv('sales.csv')) + len(open('notes.txt').read())", "10"),
        ("print(sales[sales.units > 3]['units'])", "4"),
        ("print('Units:', sales.groupby('code').units.sum())", "3, 4"),
        ("print(sales[['units']].head(1))", "3"),
        ("ans = sales[['code', 'units']]", "[02134, 3], [NA, 4]"),
        ("print(np.arange(4).reshape(2, 2))", "[0, 1], [2, 3]"),
        ("ans = sales.day.min()", "2024-02-29"),
        ("ans = sales.day.to_numpy().astype('datetime64[ns]')[0]", "2024-02-29"),
        ("ans = sales.day.dt.to_period('M').max()", "2024-03"),
        ("ans = sales.day.max() - sales.day.min()", "1 days"),
        ("ans = np.float32(0.1)", "0.1"),
        ("ans = (sales.units > 3).any()", "True"),
        ("ans = sales.day[sales.units > 9].max()", None),
        ("ans = pd.NA", None),
        ("print(f'Units: {sales.units}')", None),
    ],
)
def test_a_program_reads_its_data_and_its_result_is_a_value(code, text):
    assert run(code).text == text


@pytest.mark.parametrize(
    "code",
    [
        "open('notes.txt', 'a').write('x')",
        "sales.to_csv('sales.csv')",
        "os.truncate('notes.txt', 0)",
        "os.remove(os.readlink('notes.txt'))",
        "os.rename(os.readlink('notes.txt'), 'mine')",
        "open(os.readlink('notes.txt') + '.new', 'w')",
        "os.listdir(os.path.dirname(os.getcwd()))",
    ],
)
def test_a_program_cannot_change_its_data_or_list_anothers(code):
    assert run(f"import os\n{code}\nans = 1").error.startswith("PermissionError")


def test_a_program_finds_nothing_of_an_earlier_one():
    run("sales.drop(index=0, inplace=True)\nans = 1")
    assert run("ans = len(sales)").value == 2
    assert run_program("import os\nans = os.listdir()", attachments=[NOTES]).value == ["notes.txt"]


def test_an_allowed_package_opens_itself_and_nothing_round_it(tmp_path, monkeypatch):
    (package := tmp_path / "lib" / "rates_of_mine").mkdir(parents=True)
    (source := tmp_path / "source.py").write_text("from .vat import RATE")
    (package / "__init__.py").symlink_to(source)
    (package / "vat.py").write_text("RATE = 20")
    for secret in (tmp_path / "secret", package.parent / "secret"):
        secret.write_text("key")
    (package / "link").symlink_to(tmp_path / "secret")
    monkeypatch.syspath_prepend(package.parent)

    def allowed(code):
        return run_program(f"import os, rates_of_mine\nans = {code}", packages=["rates_of_mine"])

    assert allowed("rates_of_mine.RATE").value == 20
    assert "ModuleNotFoundError" in run_program("import rates_of_mine").error
    for closed in (tmp_path / "secret", package.parent / "secret", package / "link"):
        assert allowed(f"open({str(closed)!r}).read()").error.startswith("PermissionError")
    assert allowed(f"os.listdir({str(package.parent)!r})").error.startswith("PermissionError")


def test_a_package_brings_what_it_depends_on():
    result = run_program(
        "import jinja2\nans = jinja2.Template('{{ 6 * 7 }}').render()", packages=["jinja2"], timeout=30
    )
    assert result.text == "42"  # which takes MarkupSafe


@pytest.mark.parametrize(("name", "message"), [("no_such_thing", "is installed"), ("scikit-learn", "sklearn")])
def test_a_package_that_cannot_be_imported_is_refused(name, message):
    with pytest.raises(InputError, match=message):
        require_package(name)


def test_monty_does_not_pass_for_a_program_that_failed():
    assert run_program("ans = len(sales)", attachments=[SALES], sandbox="monty").unsupported
