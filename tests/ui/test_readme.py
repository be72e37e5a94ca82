import pytest

from tests.ui.conftest import HOSTILE, screen_text, until, until_shown
from tests.ui.shell_support import jar_workspace, running
from workbench.ui.screens.home.markdown import markdown_lines


def shown(text, width=80):
    return "\n".join(line.plain for line in markdown_lines(text, width))


@pytest.mark.parametrize(
    "text", ["Reply in <answer> tags.", "<think>", "a </kbd> b", "[bold]x[/bold] [@click=app.quit]y", ":smile:"]
)
def test_tags_and_markup_stay_text(text):
    assert text in shown(text)


def test_links_show_their_address_and_are_not_live():
    text = "[the paper](https://example.com/a) <https://example.com/b> [![badge](c.png)](https://example.com/d)"
    assert "the paper (https://example.com/a)" in shown(text)
    styles = {str(span.style) for line in markdown_lines(text, 80) for span in line.spans}
    assert styles and not any("example.com" in style or "link" in style for style in styles)


@pytest.mark.parametrize("form", ["{}", "# {}", "`{}`", "```python\n{}\n```", "| a |\n|-|\n| {} |", "[x](<{}>)"])
def test_control_characters_are_shown_as_escapes(form):
    assert shown(form.format(HOSTILE + " &#x202e; &#27;")).replace("\n", "").isprintable()


def test_a_table_loses_no_text_where_it_is_narrow():
    text = shown(f"| Action | Does |\n|---|---|\n| {'x' * 60} | One |\n| short | Two |", 40)
    assert text.count("x") == 60 and "One" in text and "Two" in text


async def test_a_readme_is_laid_out_again_when_the_terminal_is_resized(tmp_path):
    workspace, sentence = jar_workspace(tmp_path), " ".join(["coins"] * 15)
    (workspace.environments_folder / "jar" / "README.md").write_text(f"# Title\n\n{sentence}")
    async with running(workspace, (60, 24)) as (app, pilot):
        await until_shown(pilot, "Title")
        assert sentence not in screen_text(app)
        await pilot.resize_terminal(120, 24)
        await until(pilot, lambda: sentence in screen_text(app))
