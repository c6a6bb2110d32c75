// Folds two interleaved choices with the SDK's stream helper, and prints them.
import OpenAI from "openai";

const client = new OpenAI({ baseURL: process.env.TURNGATE_URL, apiKey: process.env.TURNGATE_KEY });
const stream = client.chat.completions.stream({
  model: "streaming",
  messages: [{ role: "user", content: "Hi" }],
  n: 2,
  ...JSON.parse(process.argv[2]),
});
console.log(JSON.stringify((await stream.finalChatCompletion()).choices));
