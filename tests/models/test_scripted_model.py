import httpx

from perdure.testing import ScriptedModel


def post(model, *messages, **fields):
    body = {"messages": messages, **fields}
    return httpx.post(
        f"{model.base_url}/chat/completions", json=body, trust_env=False, verify=False, timeout=60
    )


def test_the_scripted_model_refuses_what_a_strict_provider_would():
    asked = {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "f", "arguments": "{"}}]}
    with ScriptedModel(otherwise="ok", context_window=1000) as model:
        stray = {"role": "tool", "tool_call_id": "c"}
        assert post(model, asked, {"role": "user"}, stray).status_code == 400
        assert "maximum context length" in post(model, max_tokens=1000).text
        assert post(model, max_tokens=900).is_success
    assert model.violations == [
        "the arguments of c are not valid JSON",
        "the calls ['c'] have no result before message 1",
        "message 2 is a result that no call is waiting for",
    ]


def test_a_function_can_answer_and_requests_need_not_be_kept():
    with ScriptedModel(lambda request: f"{request.number}: {request.text}", keep_requests=False) as model:
        assert "1: hi" in post(model, {"role": "user", "content": "hi"}).text
    assert (model.count, model.requests) == (1, [])
