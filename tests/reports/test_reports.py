from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

HOSTILE = "</pre><script>alert(1)</script> ![x](http://127.0.0.1/x.png) <img src=x> | ``` @someone \x1b]0;t\x07"
KEY = "sk-proj-" + "Zq7x" * 12
PASSWORD = "c0rrect-h0rse-9Battery"
OUR_TAGS = {
    *(
        "html",
        "meta",
        "title",
        "style",
        "main",
        "section",
        "details",
        "summary",
        "figure",
        "figcaption",
        "mark",
        "span",
    ),
    *("p", "pre", "code", "div", "table", "thead", "tbody", "tr", "th", "td", "h1", "h2", "h3", "h4", "h5", "h6"),
}
ENVIRONMENT = f"""
from workbench import Environment, check, tool

class Vault(Environment):
    def reset(self):
        self.notes, self.api_key = {{}}, {PASSWORD!r}
        return {HOSTILE!r}

    @tool
    def write(self, text: str):
        self.notes[text] = text
        print(text)
        return text

    @check
    def anything(self):
        key = {KEY!r}  # </td><script>
        return len(self.notes) >= 0 and self.api_key != key, {HOSTILE!r}
"""


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


def page_of(source, kind):
    page = Page(source if kind == "html" else MarkdownIt("commonmark").enable("table").render(source))
    assert page.tags <= OUR_TAGS
    assert page.attributes <= {"class", "lang", "charset", "name", "content", "http-equiv"}
    assert KEY not in source and PASSWORD not in source and "\x1b" not in source
    assert "holds hidden state" in page.text
    return page


@pytest.fixture
def vault(write):
    write("vault.py", ENVIRONMENT)


@pytest.fixture
def session(vault, open_target):
    from workbench.model.action import FINISH, Action

    opened = open_target("vault.py")
    with opened.begin(None, 0).keep(opened.store, "run") as episode:
        episode.send(Action.call("write", {"text": HOSTILE}))
        episode.send(FINISH)
    return episode.recording.session.id


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["html", "markdown"])
def test_a_session_has_its_transcript_changes_terms_and_code_as_text(session, cli, kind):
    text = page_of(cli("sessions", "export", session, "--format", kind).out, kind).text
    assert text.count("</pre><script>alert(1)</script> ![x](http://127.0.0.1/x.png) <img src=x> | ```") >= 5
    for part in ("return 1.00", "/notes/", "anything 1.00 × 1", "len(self.notes) >= 0", "1 >= 0", "<redacted"):
        assert part in text


@pytest.mark.slow
def test_a_session_exports_without_its_environment_or_leave_to_replay_it(session, cli, workspace):
    (workspace.root / "vault.py").unlink()
    assert "Not traced" in page_of(cli("sessions", "export", session, "--format", "html").out, "html").text
    cli("sessions", "export", session, "--out", "kept.json")
    cli("sessions", "delete", session)
    cli("sessions", "import", "kept.json")
    assert "was imported" in page_of(cli("sessions", "export", session, "--format", "html").out, "html").text


@pytest.mark.slow
def test_an_audit_shows_the_session_of_each_finding(vault, cli, workspace):
    audit = ("audit", "vault.py", "--check", "nothing", "--html")
    assert "is not a report" in cli(*audit, "vault.py").err
    assert "class Vault" in (workspace.root / "vault.py").read_text()
    for _ in range(2):
        ran = cli(*audit, "audit.html", "--markdown")
        assert ran.code == 1
    for source, kind in ((ran.out, "markdown"), ((workspace.root / "audit.html").read_text(), "html")):
        text = page_of(source, kind).text
        assert "free_reward" in text and "Transcript" in text and "0 >= 0" in text
