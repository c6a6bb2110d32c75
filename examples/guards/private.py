"""Replace personal data with labels such as [EMAIL_1]. It needs `pip install datafog`."""

import datafog

import gateway

# DataFog also finds dates and postal codes, which would take too much out of ordinary text.
KINDS = ["EMAIL", "PHONE", "SSN", "CREDIT_CARD"]


@gateway.guard(on="input")
@gateway.guard(on="tool_result")
def private(text: str) -> str:
    return datafog.redact(text, entity_types=KINDS).redacted_text
