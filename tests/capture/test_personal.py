"""Personal data in recorded traffic. All of it is made up."""

import hashlib
import json
import re

import pytest

from tests.capture.hars import Captured, entry
from workbench.model.secrets import Secrets
from workbench.sdk.har.personal import is_iban, passes_luhn
from workbench.sdk.har.scrub import Scrubber

CARD, IBAN = "4242" * 4, "DE89 3704 0044 0532 0130 00"
HOOK = "https://hooks.slack.com/services/T0000/B0000/" + "made1up2" * 3


def scrubbed(value):
    scrubber, text = Scrubber(), value if isinstance(value, str) else json.dumps(value)
    scrubber.body(text, "")
    scrubber.start_counting()
    return scrubber.body(text, "")


def form(value):
    return re.sub(r"[a-z]", "a", re.sub(r"[A-Z]", "A", re.sub(r"\d", "0", json.dumps(value))))


@pytest.mark.parametrize(
    ("template", "value"),
    [
        ('{"pin": X}', "9081"),
        ('{"newPin": "X"}', "0081"),
        ('{"otp": X}', "908172"),
        ('{"cvv": "X"}', "737"),
        ('{"card": {"number": X}}', CARD),
        ('{"card": {"last4": "X"}}', "4242"),
        ('{"verification": {"code": "X"}}', "A7K29Q"),
        ('{"backup_codes": ["X"]}', "abcde-fghij"),
        ('{"recovery_codes": [{"code": "X"}]}', "ab12-cd34"),
        ('{"phones": [{"type": "home", "number": "X"}]}', "020 7946 0958"),
        ('[{"name": "mobile", "value": "X"}]', "07700900123"),
        ('{"passport_number": "X"}', "C01X00T47"),
        ('{"nationalId": X}', "78051120"),
        ('{"X": true}', "+12025550143"),
        ('{"note": "{\\"pin\\": X}"}', "9081"),
        ("Your verification code is X.", "908172"),
        ("Call X 24 hours a day", "(202) 555-0143"),
        ("Call me on X", "07700 900321"),
        ('{"to": "X"}', "07700900555"),
        ("<td>Passport</td><td>X</td>", "Y98765123"),
        ("<p><b>PIN:</b> X</p>", "9081"),
        ('{"query": "mutation { unlock(user: \\"ann\\", pin: \\"X\\") { ok } }"}', "9081"),
        ("Call X.", "+44 20 7946 0958"),
        ("Paid with X 12/29", "4242 4242 4242 4242"),
        ("Paid with X", CARD),
        ("Send it to X today", IBAN),
        ("Number X", "078-05-1120"),
        ("<user><ssn>X</ssn></user>", "078051120"),
        ('<input name="pin" value="X">', "9081"),
        ("/verify?code=X&page=2", "908172"),
        ("/find?a=1&phone=%2BX", "12025550143"),
        ("/find?q=X&n=2", "4242+4242+4242+4242"),
        ("/otp/X", "9081"),
        ('{"code": X}', "908172"),
        ('{"mfa": "X"}', "908172"),
        ('{"number": X}', CARD),
        ('{"phone_home": "X"}', "2025550143"),
        ('{"recoveryKeys": ["X"]}', "aaaa-1111-bbbb"),
        ("Use code X to sign in", "908172"),
        ("X is your Shop verification code", "908172"),
        ('name,phone,total\n"Lee, Ann",X,1999\n', "2025550143"),
        ('id;pin\r\n1234;"X"\r\n', "9081"),
    ],
)
def test_a_value_gets_a_stand_in_of_its_form_and_type(template, value):
    text = template.replace("X", value)
    made, recorded = scrubbed(text), json.loads(text) if text[0] in "{[" else text
    assert value not in json.dumps(made) and form(made) == form(recorded)
    before, after = json.dumps(recorded).split(value)
    assert json.dumps(made).startswith(before) and json.dumps(made).endswith(after)


def test_a_pin_after_a_password_is_replaced_too():
    assert "9081" not in scrubbed('login(password: "Pl4typus!9q", pin: "9081")')


@pytest.mark.parametrize("at", ["@", "%40", "%2540", "&#64;", "\\u0040"])
def test_an_address_is_found_however_it_is_escaped(at):
    assert re.fullmatch(r"to=person1(@|%40|%2540)example\.com&x", scrubbed(f"to=ann.lee{at}mail.test&x"))


@pytest.mark.parametrize(
    ("template", "token"),
    [
        ("/reset-password?uid=12&k=X", "made1up2made1up2"),
        ("/password_resets/X/edit", "made1up2made1up2"),
        ("Open https://app.test/set-password/X.", "madeupmadeupmadeupmadeup"),
        ("/api/webhooks/X", "made1up2made1up2"),
        ("https://hooks.relay.test/catch/123456/X/", "made1up"),
        ("/in?next=https%3A%2F%2Fapp.test%2Freset%2FX%2F", "made1up2made1up2"),
    ],
)
def test_a_token_in_a_link_is_replaced(template, token):
    assert scrubbed(template.replace("X", token)) == template.replace("X", "REDACTED-1")


def test_ordinary_data_stays():
    ordinary = {
        "id": int(CARD),
        "order_id": CARD,
        "url": f"/orders/{CARD}",
        "price": 1999,
        "total": "1234.50",
        "created": "2026-01-02T03:04:05+01:00",
        "time": 1767323045123,
        "day": "02.01.2026",
        "delta": "+1234567.89",
        "code": 40401,
        "status_code": 404,
        "country_code": "DE",
        "zip_code": "90210",
        "error": {"code": "E1234"},
        "mobile": "true",
        "pinned": 12345,
        "shipping": 4999,
        "card": "visa",
        "card_id": "123456789012",
        "phone": {"model": "X200", "price": 79900},
        "phone_id": 12345678,
        "isbn": "978-3-16-148410-0",
        "clone": "git@host.test:a/b.git",
        "ssh": "ssh://root@host.test/a",
        "icon": "a@2x.png",
        "needs": "a@1.2.3",
        "uuid": "3f2b8a10-1111-4222-8333-444455556666",
        "hook": "/hooks/17",
        "version": "10.200.300.4000",
        "text": "Use a pin, 2000 of them. Order 123-4567890-1234567",
        "link": "/pins/12345",
        "promo_code": "SAVE20",
        "path": "/webhooks/3f2b8a10-1111-4222-8333-444455556666",
        "auth": {"code": 200},
        "access_code": "required",
        "errors": [{"code": 100234}],
        "postal_code": "110001",
        "model": "/tokenizer/llama-3-8b-instruct",
        "since": "/hooks?since=2026-01-02T03:04:05Z",
    }
    assert scrubbed(ordinary) == ordinary


def test_a_short_pin_leaves_an_equal_id_alone():
    made = scrubbed({"pin": 1234, "id": 1234, "url": "/orders/1234"})
    assert made["pin"] != 1234 and (made["id"], made["url"]) == (1234, "/orders/1234")


def test_one_value_has_one_stand_in_however_it_is_written():
    digest = hashlib.md5(b"ann@mail.test").hexdigest()
    made = scrubbed(
        {"a": "2025550143", "phone": "+1 202 555 0143", "last4": "4242", "cc": CARD, "iban": IBAN}
        | {"avatar": f"/a/{digest}", "mail": ["Ann@mail.test", "ann@mail.test", "person1@example.com"]}
    )
    assert made["phone"].replace(" ", "") == "+1" + made["a"] != "+12025550143"
    assert passes_luhn(made["cc"]) and made["cc"].endswith(made["last4"]) and is_iban(made["iban"].replace(" ", ""))
    assert made["mail"] == ["person2@example.com", "person2@example.com", "person3@example.com"]
    assert digest not in made["avatar"]


def test_a_stand_in_says_nothing_of_its_value_and_two_never_share_one():
    assert scrubbed({"pin": "1111"}) == scrubbed({"pin": "9081"})
    pins = list(range(1000, 3000))
    made = scrubbed({"pin": pins})["pin"]
    assert len(set(made)) == len(pins) and not set(made) & set(pins)


def test_what_a_response_gives_can_be_sent_later_and_nothing_recorded_is_written(workspace):
    link = "https://app.test/password/reset/made3up4made3up4"
    me = {"email": "ann@mail.test", "phone": "+1 202 555 0143", "ssn": "078-05-1120", "link": link, "webhook_url": HOOK}
    posted = {"mimeType": "application/x-www-form-urlencoded", "text": "who=ann%40mail.test&pin=9081"}
    app = Captured(
        workspace,
        [
            entry("GET", "/me", me | {"pin": 9081, "sms": "Use 908172 now"}, cookies=[{"name": "u_ann@mail.test"}]),
            entry("GET", "/people/078-05-1120?q=%2B1+202+555+0143", [1]),
            entry("GET", "/inbox/ann%40mail.test", [2], 302, headers={"Location": "/in?u=ann%40mail.test"}),
            entry("POST", "/form", [3], postData=posted),
            entry("POST", "/2fa/verify", [4], sent={"code": 908172}),
            entry("POST", link, [5], sent={}),
        ],
    )
    for value in ("ann@", "ann%40", "0143", "078-05", "9081", "made1up2", "made3up4"):
        assert value not in app.text.replace(str(workspace.root), "")
    assert not Secrets().find(app.text)
    given = app("get_me")["body"]
    assert app("get_people_item", people_id=given["ssn"], q=given["phone"])["body"] == [1]
    assert app("get_inbox_item", inbox_id=given["email"])["body"] == [2]
    assert app("post_form", who=given["email"], pin=str(given["pin"]))["body"] == [3]
    assert app("post_verify", code=int(given["sms"].split()[1]))["body"] == [4]
    assert app("post_reset_item", reset_id=given["link"].rpartition("/")[2])["body"] == [5]
    assert "2 values, found as a PIN or code" in (app.folder / "scrub-report.md").read_text()
