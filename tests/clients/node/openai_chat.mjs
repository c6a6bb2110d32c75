import OpenAI from "openai";

const { TURNGATE_URL, TURNGATE_KEY, MODEL } = process.env;
const client = new OpenAI({ baseURL: TURNGATE_URL, apiKey: TURNGATE_KEY });
const getWeather = {
  name: "get_weather",
  description: "The weather in a city.",
  parameters: { type: "object", properties: { city: { type: "string" } }, required: ["city"] },
  parse: JSON.parse,
  function: ({ city }) => `Sunny in ${city}`,
};
let messages = [];

for (const question of ["What is the weather in Paris?", "Do I need a coat?"]) {
  const runner = client.chat.completions.runTools({
    model: MODEL,
    messages: [...messages, { role: "user", content: question }],
    tools: [{ type: "function", function: getWeather }],
    reasoning_effort: "low",
    stream: true,
  });
  runner.on("chunk", (chunk) => process.stderr.write(chunk.choices[0]?.delta.reasoning_content ?? ""));
  runner.on("content", (text) => process.stdout.write(text));
  await runner.done();
  messages = runner.messages;
  console.log();
}
