"""Every key here is made up, and put together at run time so that no scanner takes it for a leak."""

import base64
import json
import random
import string

import pytest

from workbench.model.diff import Change, diff, patch
from workbench.model.errors import InputError
from workbench.model.secrets import Secrets, is_same_secret, refuse_credentials, refuse_credentials_in
from workbench.model.values import brief, dumps, tag_bytes
from workbench.targets.ignored import ignored_secrets


def made_up(length, alphabet=string.ascii_letters + string.digits):
    return "".join(random.Random(length).choices(alphabet, k=length))


HEX = "0123456789abcdef"
PREFIXES = {
    "sk-": 48, "sk-proj-": 120, "sk-ant-api03-": 95, "sk-or-v1-": 64, "hf_": 34, "gsk_": 52, "xai-": 80, "r8_": 37,
    "pplx-": 48, "nvapi-": 64, "AIza": 35, "GOCSPX-": 28, "ya29.": 90, "ghp_": 36, "github_pat_": 82, "glpat-": 20,
    "npm_": 36, "pypi-Ag": 90, "sk_live_": 24, "rk_test_": 24, "whsec_": 32, "xoxb-": 50, "shpat_": 32, "hvs.": 90,
    "dop_v1_": 64, "lsv2_pt_": 43, "ntn_": 46, "tvly-": 32, "1234567890:AA": 33,
}  # fmt: skip
KEYS = [
    *(prefix + made_up(length) for prefix, length in PREFIXES.items()),
    "AKIA" + made_up(16, string.ascii_uppercase),
    "dapi" + made_up(32, HEX),
    f"SG.{made_up(22)}.{made_up(43)}",
    f"eyJ{made_up(30)}.eyJ{made_up(60)}.{made_up(43)}",
    "\n".join(["-----BEGIN RSA " + "PRIVATE KEY-----", made_up(64), made_up(30), "-----END RSA " + "PRIVATE KEY-----"]),
]
KEY = KEYS[0]


@pytest.mark.parametrize("key", KEYS, ids=lambda key: key[:8])
def test_a_key_is_found_whole_wherever_it_stands(key):
    secrets = Secrets()
    for text in ("{}", "use {}, please", "a\n{}\nb", "KEY={}", "“{}”", "\x1b[32m{}\x1b[0m", "/v1?x={}&y=1"):
        written = text.format(key)
        assert [written[start:end] for start, end, _ in secrets.find(written)] == [key]
        assert secrets.may_be_in(dumps([written]))
    assert key[-24:-4] not in secrets.redact(repr(f"a\n{key}".encode())) or "PRIVATE" in key
    assert secrets.scan(f"a\n\n{key}".encode("utf-16"))[0][0] == 3


@pytest.mark.parametrize(
    "text",
    [
        "postgres://app:{}@db/shop",
        "redis://:{}@cache:6379",
        "Server=db;User Id=app;Password={};",
        "host=db dbname=shop password={}",
        "jdbc:mysql://db/shop?user=app&password={}",
    ],
)
def test_only_the_password_is_taken_from_an_address(text):
    secrets = Secrets()
    for password in ("tr0ub4dor", "p@ss1x"):
        written = text.format(password)
        assert [written[start:end] for start, end, _ in secrets.find(written)] == [password]
    assert [secrets.find(text.format(each)) for each in ("password", "${PASS}", "{password}", "****")] == [[]] * 4


@pytest.mark.parametrize(
    "text",
    [
        "The password: swordfish1, and the secret is 4711. Try password=opensesame",
        f"{made_up(40, HEX)} {made_up(64, HEX)} 123e4567-e89b-12d3-a456-426614174000",
        f"call_{made_up(24)} cus_{made_up(14)} pk_live_{made_up(24)} task-{made_up(32)}",
        "sk-learn-compatible-estimators hf_hub_download_with_retries hf_" + "x" * 34,
        "http://localhost:8080/users/a@b.example git@host:team/repo.git",
        base64.b64encode(random.Random(0).randbytes(300_000)).decode(),
    ],
    ids=lambda text: text[:12],
)
def test_ordinary_text_stays(text):
    assert Secrets().redact(text) == text


@pytest.mark.parametrize("name", ["API_KEYS", "OPENAI_KEY2", "PGPASSWORD", "DB_PASS", "myToken", "GITHUB_PAT"])
def test_a_variable_is_secret_by_its_name_unless_its_value_is_ordinary(name, monkeypatch, tmp_path):
    for value in (made_up(12), "/" + made_up(39), 'a"b\\cé😀12345', "correct-horse-battery"):
        monkeypatch.setenv(name, value)
        assert Secrets().redact(f"a {value} b") == f"a <redacted {name}> b"
        assert Secrets().may_be_in(dumps(value))
        assert Secrets().redact_json(tag_bytes(value.encode())) == tag_bytes(f"<redacted {name}>".encode())
    for value in ("password", "localhost", "production", "not-needed", "100000000", str(tmp_path), "/run/keys/a.pem"):
        monkeypatch.setenv(name, value)
        assert Secrets().find(f"a {value} b") == []


def test_each_key_of_a_list_is_known(monkeypatch):
    monkeypatch.setenv("API_KEYS", f"{made_up(20)},{made_up(21)[::-1]}")
    assert Secrets().redact(made_up(21)[::-1]) == "<redacted API_KEYS.2>"


def test_an_env_file_holds_secrets_and_settings(tmp_path):
    settings = {
        "MODEL": "Qwen2.5-7B-Instruct",
        "HOST": "db.internal",
        "COMMIT": made_up(40, HEX),
        "SORT_KEY": "a_b_c_d1",
    }
    lines = [f"export A_TOKEN='{made_up(12)}' # ours", f"SIGNING = {made_up(33)[::-1]}", 'URL="x://a:tr0ub4dor@h"']
    text = "\r\n".join([*lines, *map("=".join, settings.items())])
    (tmp_path / ".env").write_text(text, encoding="utf-8-sig", newline="")
    (tmp_path / "inner").mkdir()
    assert [kind for _, _, kind in Secrets([tmp_path / "inner"]).find(text)] == ["A_TOKEN", "SIGNING", "URL.1"]


def test_different_secrets_stay_different():
    secrets = Secrets()
    secrets.learn({"TOKEN": made_up(12)})
    secrets.learn({"TOKEN": made_up(13)})
    values = [made_up(12), made_up(13), *(f"{KEY}{number}" for number in range(2000))]
    assert len(set(map(secrets.redact, values))) == len(values)


def test_a_redacted_change_applies_to_the_redacted_state():
    secrets, address = Secrets(), "postgres://app:tr0ub4dor@db/shop"
    before, after = {address: {KEY: 1}}, {address: {KEY: 2}}
    changes = [change.to_json() for change in diff(before, after)]
    clean = secrets.redact_json(changes)
    assert "tr0ub4dor" not in json.dumps(clean)
    assert patch(secrets.redact_json(before), map(Change.from_json, clean)) == secrets.redact_json(after)


def test_a_file_may_spell_out_a_secret_or_hold_a_shorter_digest():
    mark, other = map(Secrets().redact, KEYS[:2])
    short = {"$redacted": mark[-9:-5]}
    assert [is_same_secret(each, mark) for each in (KEY, short)] == [True, True]
    assert [is_same_secret(each, other) for each in (KEY, short)] == [False, False]


@pytest.mark.parametrize("piece", ["sk-", "eyJa.", "://a:", "-----BEGIN " + "PRIVATE KEY-----", "; password=", "a1-"])
def test_long_repetitive_text_is_searched_to_its_end(piece):
    text = piece * (300_000 // len(piece)) + f"\n'@ {KEY}"
    assert KEY not in Secrets(named=True).redact(text)


def test_arguments_and_targets_that_would_store_a_secret_are_refused(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", made_up(12))
    for value in ([KEY], "postgres://app:tr0ub4dor@db", made_up(12), f"${{HOME}} {KEY}"):
        with pytest.raises(InputError, match="'setting' looks like a credential"):
            refuse_credentials({"setting": value})
    with pytest.raises(InputError, match="credential"):
        refuse_credentials_in(f"mcp:server --api-key={made_up(20, HEX)}")
    refuse_credentials({"password": "swordfish1", "api_key": "not-needed", "url": "postgres://app:${PASS}@db"})
    refuse_credentials_in("mcp:server --api-key=${KEY1} --url https://app:${PASS}@host")


@pytest.mark.parametrize(
    "line",
    [
        "SHOP_KEY={}", "  export SHOP_KEY = '{}'  # ours", 'SHOP_KEY="{}";', "SHOP_KEY=“{}”", "SHOP_KEY=`{}`",
        "SHOP_KEY: {}", "set SHOP_KEY={}", '$env:SHOP_KEY="{}"', "# SHOP_KEY={}", "shop-key={}", 'SHOP_KEY="{}',
        "SHOP_KEY\u00a0=\u00a0{}", "MAILER={}", "SENTRY_DSN=https://{}{}@o1.example/2",
    ],
)  # fmt: skip
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_an_env_file_is_read_as_people_type_it(line, ending, tmp_path):
    value = "madeUp11112222"
    lines = ["# The shop's settings", "EMPTY=", line.replace("{}", value), 'OTHER_KEY="madeUp33334444"']
    (tmp_path / ".env").write_bytes(ending.join(lines).encode())
    found = set(Secrets([tmp_path]).values.values()) - set(Secrets().values.values())
    assert found == {value * line.count("{}"), "madeUp33334444"}


def test_settings_and_placeholders_in_an_env_file_are_not_secrets(tmp_path):
    lines = [
        "OPENAI_API_KEY=your-api-key-here", "LOCAL_KEY=sk-no-key-required", "# Token: ask the team lead",
        "PROJECT=WinterSale2026", "MODEL=text2image3large", "URL=https://shop.example/v1", "STAGE=integration_tests",
    ]  # fmt: skip
    (tmp_path / ".env").write_text(text := "\n".join(lines))
    assert Secrets([tmp_path]).find(text) == []


def test_a_token_in_an_addresss_user_name_is_found():
    for text in ("https://{}@host/team/repo.git", "https://{}:x-oauth-basic@host/a", "https://{}:@host"):
        written = text.format(token := made_up(32, HEX))
        assert [written[start:end] for start, end, _ in Secrets().find(written)] == [token]
    assert Secrets().find("ssh://continuous-integration-user@host") == []


def test_a_value_that_was_shortened_for_display_is_still_found(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", token := made_up(32))
    secrets, shown = Secrets(), brief({"X-Shop": token}, 30)
    assert token[:8] in shown and secrets.may_be_in(dumps(shown))
    assert secrets.redact(shown).startswith('{X-Shop: "<redacted SHOP_TOKEN')


@pytest.mark.parametrize(
    "line",
    ["DATASET=HuggingFaceH4/MATH-500", "PASSWORD_RESET_SUBJECT=Reset your password now", "SECRET_WORD=" + "an" * 9],
)
def test_the_names_of_public_things_are_no_secrets(line, tmp_path):
    (tmp_path / ".env").write_text(line)
    assert not Secrets([tmp_path]).find(line)


def test_a_basic_credential_needs_no_digit():
    assert Secrets().find("Authorization: Basic " + made_up(28, string.ascii_letters))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("config.local.json", '{"host": "db", "db_password": "X", "sort_key": "created_at_time"}'),
        ("config/local.yaml", "db:\n  password: X\n  token: elephant\n"),
        ("settings.ini", "[db]\r\npassword = X\r\n"),
        ("settings.toml", "token = 'X' # Mine.\nkey = 'row1234row1234'"),
        ("secrets.txt", "X\n"),
    ],
)
def test_settings_hold_secrets_only_if_git_ignores_them(name, text, tmp_path):
    (tmp_path / "config").mkdir()
    (tmp_path / name).write_text(text.replace("X", made_up(16)))
    assert ignored_secrets(tmp_path) == {}
    (tmp_path / ".gitignore").write_text(name)
    assert list(ignored_secrets(tmp_path).values()) == [made_up(16)]


def test_ignored_settings_are_found_among_many_files_and_behind_a_link(tmp_path):
    for folder in ("project", "private"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "settings.json").write_text(json.dumps({"api_key": made_up(10 + len(folder * 2))}))
    (root := tmp_path / "project").joinpath("config").symlink_to(tmp_path / "private")
    (root / ".gitignore").write_text("config\n/settings.json")
    for number in range(500):
        (root / f"{number}.json").touch()
    assert set(ignored_secrets(root)) == {"settings.json:api_key", "config/settings.json:api_key"}
