from jev_transform.conversation.calls import make_call
from jev_transform.conversation.history import digest_of
from jev_transform.conversation.transcript import Kind, Message, Status
from jev_transform.sessions.cuts import Action, CutRecord
from jev_transform.store.ledger import Ledger
from jev_transform.store.recall import recall
from jev_transform.store.recall_text import PageSize

CUT, WHOLE = (make_call("bash", Kind.COMMAND, {}, Status.OK, f"commit 9f3c2ab1 is {word}") for word in ("old", "new"))


def answer(query, ledger):
    return recall(query, "s", [Message(role="assistant", calls=(CUT, WHOLE))], ledger, PageSize()).text


def test_a_commit_hash_that_looks_like_an_id_is_searched_for_in_the_cut_results_alone():
    ledger = Ledger()
    ledger.commit("s", [CutRecord(f"{digest_of(CUT)}#1", Action.REMOVE, "", "bash", 5, "")])
    assert answer("9f3c2ab1", ledger).split("\n")[2:] == ["    commit 9f3c2ab1 is old"]
    assert "Run the tool again" in answer("00000000", ledger)


def test_an_id_is_served_from_the_hosts_history_when_the_ledger_is_unusable(tmp_path):
    assert answer(digest_of(CUT)[:8], Ledger(tmp_path)) == CUT.result
