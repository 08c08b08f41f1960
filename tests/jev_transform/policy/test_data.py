"""How results that are not code are judged and guarded."""

import json

import pytest

from jev_transform import Compactor, SettingsError, compact_messages
from jev_transform.config.settings import parse_settings
from jev_transform.formats.dialects import ANY
from jev_transform.policy import reasons
from jev_transform.transcript.calls import make_call
from jev_transform.transcript.messages import Kind, Status
from tests.fitting import chats
from tests.jev_transform.builders import GPT, Talk, filler, read
from tests.jev_transform.library.chats import user
from tests.paths import CORPUS, needs_corpus


def named(name, text=None, status=Status.OK, **arguments):
    return make_call(name, ANY.kind_of(name, arguments), arguments, status, text or filler(3000))


def page(address, number):
    links = "".join(f'  - link "item {number} {ref}" [ref=e{ref}]\n' for ref in range(300))
    return f"### Page\n- Page URL: https://example.org/{address}\n- main:\n{links}"


def reasons_after(*calls):
    talk = Talk(compaction_threshold=0)
    for call in calls:
        talk.step(call)
    talk.idle()
    return [each.reason for each in talk.force().verdicts]


def test_old_pages_of_a_browser_go_for_a_reason_that_speaks_of_no_edit():
    talk = Talk(model=GPT)
    for number in range(50):
        talk.step(named("browser_click", page(number, number), ref=f"e{number}"))
    outcome = talk.force()

    assert all(map(talk.is_truncated, range(1, 45))) and "https://example.org/0\n" in talk.sent(1)
    assert {type(each.reason) for each in outcome.verdicts} == {reasons.ChanceOfValue}


def test_no_reason_speaks_of_an_edit_before_the_session_has_made_one():
    given = reasons_after(read("notes.py"), named("lookup"))
    assert len(given) == 2 and not any("edit" in str(each) for each in given)


def test_newer_state_of_a_page_replaces_the_older_whichever_tool_shows_it():
    found = reasons_after(named("click", page("a", 1)), named("click", page("b", 2)), named("type", page("a", 3)))

    assert [each == reasons.Replaced() for each in found] == [True, False, False]


def invoices(first, state="open"):
    return [
        {"id": 9000 + n, "state": state if n == first else "open", "memo": "rent"} for n in range(first, first + 60)
    ]


@pytest.mark.parametrize(
    "dump", [json.dumps, lambda each: json.dumps(each, indent=1), lambda each: "\n".join(map(str, each))]
)
def test_same_call_replaces_a_result_only_with_the_same_content(dump):
    first, second, again = (
        named("next_page", dump(each)) for each in (invoices(0), invoices(60), invoices(60, "paid"))
    )

    assert [each == reasons.Replaced() for each in reasons_after(first, second, again)] == [False, True, False]


def test_pages_of_a_list_stay_while_their_task_is_open():
    talk = Talk(model=GPT)
    for number in range(20):
        talk.step(named("next_page", json.dumps(invoices(60 * number))))
        talk.request()

    assert all(map(talk.is_whole, range(1, 21)))


@pytest.mark.parametrize(
    ("opening", "status"), [("", Status.FAILED), ("Error: ", Status.OK), ('{"error": "declined", ', Status.OK)]
)
def test_failure_is_open_until_the_same_arguments_succeed(opening, status):
    talk = Talk()
    failure = talk.step(named("refund", opening + filler(1000), status, order=1, amount=5))
    talk.step(named("refund", "Refunded.", order=2, amount=5))
    talk.much_later()
    assert talk.is_whole(failure)

    talk.step(named("refund", "Refunded.", amount=5, order=1))
    talk.much_later()
    assert not talk.is_whole(failure)


@pytest.mark.parametrize(
    "name",
    [
        *("human", "ask_customer", "getUserInput", "request_clarification", "mcp__ui__ask_the_user", "read_skill"),
        *("skill_view", "ToolSearch", "load_tools", "get_tool_schema", "delegate_task", "call_research_agent"),
        *("new_task", "run_subagent", "get_refund_policy", "lookup_policy", "read_instructions"),
    ],
)
def test_what_has_to_stay_is_known_under_other_names(name):
    talk = Talk()
    talk.step(named(name))
    talk.much_later()

    assert talk.is_whole(1)


@pytest.mark.parametrize(
    "name", ["get_user", "get_user_details", "list_agents", "get_user_agent", "create_policy", "list_firewall_rules"]
)
def test_tool_that_only_sounds_like_one_of_those_is_unknown(name):
    assert ANY.kind_of(name, {}) is Kind.OTHER
    assert ANY.kind_of("get_policy", {"policyId": "P1"}) is Kind.OTHER


@pytest.mark.parametrize(("role", "stays"), [("user", True), ("instructions", True), ("reads", False), ("acts", False)])
@pytest.mark.parametrize("name", ["crm_frobnicate", "crm_policy"])
def test_users_word_on_a_tool_comes_before_our_guess(name, role, stays):
    talk = Talk(tools=f"CRM_*={role}")
    talk.step(named(name))
    talk.much_later()

    assert talk.is_whole(1) == stays


def conversation(name):
    messages = [user()]
    for number in range(14):
        call = {"id": f"c{number}", "type": "function", "function": {"name": name, "arguments": f'{{"n": {number}}}'}}
        messages += [{"role": "assistant", "tool_calls": [call]}]
        messages += [{"role": "tool", "tool_call_id": f"c{number}", "content": filler(3000)}, user()]
    return messages


@pytest.mark.parametrize(
    "said",
    [lambda role: {"tools": {"look*": role}}, lambda role: {"settings": {"JEV_TOOLS": f"a=acts, lookup={role}"}}],
)
def test_program_says_what_its_tools_are(said):
    def first_result(role):
        return compact_messages(conversation("lookup"), **said(role)).messages[2]["content"]

    assert first_result("user") == filler(3000)
    assert first_result("reads").endswith("run the tool again to see them]")
    assert first_result("acts").endswith("chars cut]")


def test_only_a_tool_that_reads_may_be_given_a_marker():
    compactor = Compactor(tools={"count_words": "reads", "grep": "acts"}, recall=True)
    cut = compactor.compact(conversation("lookup"), force=True).messages[2]["content"]

    assert not compactor.refusal("count_words", {"text": cut}) and compactor.refusal("grep", {"text": cut})


def test_mistake_in_what_a_tool_is_gets_a_clear_error():
    with pytest.raises(SettingsError, match=r"tools\['a'\] must be \"reads\""):
        Compactor(tools={"a": "writes"})
    with pytest.raises(SettingsError, match="tools must map"):
        Compactor(tools=["a"])
    settings, complaints = parse_settings({"JEV_TOOLS": "a=writes"})
    assert not settings.roles and "TOOL=reads" in complaints[0]


@needs_corpus
def test_long_support_chats_keep_their_ids_in_a_small_window():
    found = chats.measured(chats.longest(CORPUS / "chats" / "tau-airline.json.gz"))

    assert found["kept"] >= 0.97 * found["ids"] and found["sent"] <= 0.97 * found["whole"]


def test_records_that_are_nearly_all_ids_still_go_when_nothing_else_makes_the_request_fit():
    messages = [user()]
    for number in range(30):
        call = {
            "id": f"c{number}",
            "type": "function",
            "function": {"name": "lookup", "arguments": f'{{"n": {number}}}'},
        }
        record = {f"status_{field}": f"code of {number} and {field}" for field in range(25)}
        messages += [{"role": "assistant", "tool_calls": [call]}]
        messages += [{"role": "tool", "tool_call_id": f"c{number}", "content": json.dumps(record)}, user()]

    assert not Compactor(settings={"JEV_CONTEXT_LIMIT": 6000}).compact(messages).stats.too_large
