"""The mask beside the rules of detect-secrets: whatever one of its detectors reports, we hide. All keys are made up."""

import random
import string

import pytest
from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class

from jev_transform.privacy.masking import masked

DETECTORS = {each.__name__: each for each in get_mapping_from_secret_type_to_class().values()}
NOT_A_SECRET = {"IPPublicDetector"}

ALPHABETS = {
    "a": string.ascii_letters + string.digits,
    "b": string.ascii_letters + string.digits + "+/",
    "u": string.ascii_uppercase + string.digits,
    "x": "0123456789abcdef",
    "d": string.digits,
}
# The text before the secret, and the secret's form. `{a36}` stands for 36 characters of alphabet `a`.
SAMPLES = {
    "AWSKeyDetector": ("", "AKIA{u16}"),
    "ArtifactoryDetector": ("", "AKC{a70}"),
    "AzureStorageKeyDetector": ("AccountKey=", "{b86}=="),
    "Base64HighEntropyString": ('"', '{b44}"'),
    "BasicAuthDetector": ("https://me:", "{a8}@example.com"),
    "CloudantDetector": ("cloudant_pw = ", "{x64}"),
    "DiscordBotTokenDetector": ("", "M{a23}.{a6}.{a27}"),
    "GitHubTokenDetector": ("", "ghs_{a36}"),
    "GitLabTokenDetector": ("", "gldt-{a20}"),
    "HexHighEntropyString": ('"', '{x32}"'),
    "IbmCloudIamDetector": ("ibm_cloud_iam_key ", "{a44}"),
    "IbmCosHmacDetector": ("secret_access_key: ", "{x48}"),
    "JwtTokenDetector": ("", "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.{a43}"),
    "KeywordDetector": ('db_pass_prod = "', 'z{a8}"'),
    "MailchimpDetector": ("", "{x32}-us12"),
    "NpmDetector": ("//example.com/:_authToken=", "{x8}-{x4}-{x4}-{x4}-{x12}"),
    "OpenAIDetector": ("", "sk-{a20}T3BlbkFJ{a20}"),
    "PrivateKeyDetector": ("-----BEGIN PGP PRIVATE KEY BLOCK-----\n", "{b12}"),
    "PypiTokenDetector": ("", "pypi-AgEIcHlwaS5vcmc{a70}"),
    "SendGridDetector": ("", "SG.{a22}.{a43}"),
    "SlackDetector": ("https://hooks.slack.com/services/", "T{u8}/B{u8}/{a24}"),
    "SoftlayerDetector": ("softlayer_api_key = ", "{x64}"),
    "SquareOAuthDetector": ("", "sq0csp-{a43}"),
    "StripeDetector": ("", "rk_live_{a24}"),
    "TelegramBotTokenDetector": ("", "{d10}:{a35}"),
    "TwilioKeyDetector": ("", "SK{x32}"),
}


def test_every_detector_has_a_sample():
    assert SAMPLES.keys() == DETECTORS.keys() - NOT_A_SECRET


@pytest.mark.slow
@pytest.mark.parametrize("name", SAMPLES)
def test_what_a_detector_reports_is_hidden(name):
    before, form = SAMPLES[name]
    chance = random.Random(name)
    for _ in range(50):
        fields = [field for _, field, _, _ in string.Formatter().parse(form) if field]
        parts = {field: "".join(chance.choices(ALPHABETS[field[0]], k=int(field[1:]))) for field in fields}
        line = before + form.format(**parts)
        assert any(DETECTORS[name]().analyze_string(line)), line
        pieces = [part[at : at + 8] for part in parts.values() for at in range(len(part) - 7)]
        assert not any(piece in masked(line) for piece in pieces), line
