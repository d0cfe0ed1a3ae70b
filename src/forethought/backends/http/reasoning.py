"""How each provider is asked to switch or to bound its model's thinking. Forms are tried in the order given."""

from forethought.backends.http.prompts import Body

_LEAST_ON_ANTHROPIC = 1024
_EFFORTS = ((4096, "low"), (16_384, "medium"))  # the effort that stands for a budget below each of these


def switches(provider: str | None, on: bool, limit: int) -> list[Body]:
    if provider == "anthropic.com" and on:  # older models take a budget, and newer ones refuse it
        return [*_anthropic(limit * 3 // 4, limit), {"thinking": {"type": "adaptive"}}]
    if provider in ("anthropic.com", "deepseek.com"):
        return [{"thinking": {"type": "enabled" if on else "disabled"}}]
    if provider == "openrouter.ai":
        return [{"reasoning": {"enabled": on}}]
    efforts: list[Body] = [{"reasoning_effort": effort} for effort in (["medium"] if on else ["none", "low"])]
    return efforts if provider else [{"chat_template_kwargs": {"enable_thinking": on, "thinking": on}}, *efforts]


def budgets(provider: str | None, tokens: int, limit: int) -> list[Body]:
    effort = {"reasoning_effort": next((name for below, name in _EFFORTS if tokens < below), "high")}
    if provider == "anthropic.com":
        return _anthropic(tokens, limit)
    if provider == "openrouter.ai":
        return [{"reasoning": {"max_tokens": tokens}}]
    if provider == "generativelanguage.googleapis.com":
        return [{"extra_body": {"google": {"thinking_config": {"thinking_budget": tokens}}}}, effort]
    # These are the names of vLLM and of llama-server. Each ignores the other's.
    return [effort] if provider else [{"thinking_token_budget": tokens, "thinking_budget_tokens": tokens}, effort]


def _anthropic(tokens: int, limit: int) -> list[Body]:
    tokens = max(tokens, _LEAST_ON_ANTHROPIC)
    return [{"thinking": {"type": "enabled", "budget_tokens": tokens}}] if tokens < limit else []
