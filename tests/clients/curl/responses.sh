# The gateway keeps the history under previous_response_id, so each request holds only its new item.
set -eu

send() {
  curl -sSN --fail-with-body "$TURNGATE_URL/responses" -H "Authorization: Bearer $TURNGATE_KEY" -d '{
    "model": "'"$MODEL"'", "stream": true, "reasoning": {"effort": "low"},
    "tools": [{"type": "function", "name": "get_weather",
      "parameters": {"type": "object", "properties": {"city": {"type": "string"}}}}],
    "previous_response_id": '"$previous"', "input": ['"$1"']}' | tee reply
  previous=$(grep -o '"resp_[^"]*"' reply | head -n 1)
}

previous=null
send '{"role": "user", "content": "What is the weather in Paris?"}'
call=$(grep -o '"call_id":"[^"]*"' reply | head -n 1)
send '{"type": "function_call_output", '"$call"', "output": "Sunny in Paris"}'
send '{"role": "user", "content": "Do I need a coat?"}'
