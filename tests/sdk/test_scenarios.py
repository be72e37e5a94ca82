import pytest

from workbench import WorkbenchError, open_episode
from workbench.model.errors import InputError
from workbench.sdk.rows import read_rows

QUIZ = """
    from dataclasses import dataclass
    from workbench import Environment

    @dataclass
    class Row:
        answer: str
        points: float

    class Quiz(Environment):
        scenarios = "{file}"

        def reset(self, scenario: Row):
            return [scenario.answer, scenario.points]
"""
JSON_ROWS = [
    '{"id": "a", "answer": "no", "points": 2.5}',
    '{"id": "007", "answer": 1.10, "points": 1}',
    '{"id": 3, "answer": 42, "points": 0}',
]
FILES = {
    "q.yaml": "".join(f"- {row}\n" for row in JSON_ROWS).replace('"', ""),
    "by-id.yml": "a: {answer: no, points: 2.50}\n007: {answer: 1.10, points: 1}\n3: {answer: 42, points: 0}",
    "q.json": f"[{','.join(JSON_ROWS)}]",
    "q.jsonl": "\n\n".join(JSON_ROWS),
    "q.csv": "id,answer,points\na,no,2.5\n007,1.10,1\n3,42,0\n",
}


@pytest.mark.parametrize("file", FILES)
def test_answers_stay_as_they_were_written(write, open_target, file):
    write(f"lab/{file}", FILES[file])
    opened = open_target(write("lab/quiz.py", QUIZ.format(file=file)))
    seen = {}
    for scenario in opened.scenarios():
        with opened.begin(scenario.id) as episode:
            seen[scenario.id] = episode.recording.steps[0].observation
    assert seen == {"a": ["no", 2.5], "007": ["1.10", 1.0], "3": ["42", 0.0]}


@pytest.mark.parametrize(
    "text",
    [
        'id,prompt\na,"x, y; z"\nb,é\n',
        'id;prompt\r\na;"x, y; z"\r\n;\r\nb;é\r\n',
        "\ufeffid\tprompt\na\tx, y; z\n\nb\té",
        'My scenarios\n\nID , Prompt\na,"x, y; z"\nb,é\n',
        'Title,,\nid,prompt,\na,"x, y; z",\nb,é,\n',
        'sep=;\nid;prompt\na;"x, y; z"\nb;é\n',
    ],
)
def test_csv_as_spreadsheets_save_it(tmp_path, text):
    (tmp_path / "s.csv").write_bytes(text.encode())
    assert read_rows(tmp_path / "s.csv", None) == [{"id": "a", "prompt": "x, y; z"}, {"id": "b", "prompt": "é"}]


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("s.csv", "id,prompt\na,x\nb,x,y\nc,z\n", "line 3: 3 cells"),
        ("s.csv", "id,id\na,b\n", "appears twice"),
        ("s.csv", "Details,,Values\nname,text,points\na,x,1\n", "line 1: column 2 has values but no name"),
        ("s.jsonl", '{"id": 1}\n\n{oops\n', "line 3"),
        ("s.txt", "", "Use a .yaml"),
    ],
)
def test_a_broken_file_names_its_line(tmp_path, name, text, words):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError) as caught:
        read_rows(tmp_path / name, None)
    assert words in str(caught.value)


@pytest.mark.parametrize(
    ("rows", "scenario", "words"),
    [
        ("- {id: a}\n- {id: a}", None, "two scenarios have the id 'a'"),
        ("- {id: alpha, answer: x, points: many}", None, "Scenario 'alpha', field points"),
        ("- {id: alpha}", "alpah", "Did you mean 'alpha'?"),
        ("- id: a\n   answer: [", None, "q.yaml, line 2"),
    ],
)
def test_bad_scenarios_are_explained(write, rows, scenario, words):
    write("q.yaml", rows)
    with pytest.raises(WorkbenchError) as caught:
        open_episode(write("quiz.py", QUIZ.format(file="q.yaml")), scenario=scenario)
    assert words in str(caught.value)


def test_scenarios_are_paged_and_searchable(write, open_target):
    source = "from workbench import Environment\nclass Many(Environment):\n    def scenarios(self):\n"
    opened = open_target(write("many.py", source + "        return ({'prompt': f'sum {n}'} for n in range(1000))"))
    assert opened.description.scenario_count == 1000
    assert [scenario.id for scenario in opened.scenarios("", 998, 5)] == ["998", "999"]
    assert [scenario.id for scenario in opened.scenarios("SUM 99", 0, 2)] == ["99", "990"]
