import OpenAI from "openai";

const { TURNGATE_URL, TURNGATE_KEY, MODEL } = process.env;
const client = new OpenAI({ baseURL: TURNGATE_URL, apiKey: TURNGATE_KEY });
const parameters = { type: "object", properties: { city: { type: "string" } }, required: ["city"] };
const tools = [{ type: "function", name: "get_weather", parameters }];
const input = [];

for (const question of ["What is the weather in Paris?", "Do I need a coat?"]) {
  input.push({ role: "user", content: question });
  let calls;
  do {
    const stream = client.responses.stream({ model: MODEL, input, tools, reasoning: { effort: "low" } });
    stream.on("response.reasoning_summary_text.delta", ({ delta }) => process.stderr.write(delta));
    stream.on("response.output_text.delta", ({ delta }) => process.stdout.write(delta));
    const { output } = await stream.finalResponse();
    input.push(...output);
    calls = output.filter((item) => item.type === "function_call");
    for (const call of calls) {
      const { city } = JSON.parse(call.arguments);
      input.push({ type: "function_call_output", call_id: call.call_id, output: `Sunny in ${city}` });
    }
  } while (calls.length);
  console.log();
}
