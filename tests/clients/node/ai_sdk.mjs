import { createOpenAI } from "@ai-sdk/openai";
import { stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const { TURNGATE_URL, TURNGATE_KEY, MODEL, SURFACE, STORE } = process.env;
const gateway = createOpenAI({ baseURL: TURNGATE_URL, apiKey: TURNGATE_KEY });
const get_weather = tool({
  inputSchema: z.object({ city: z.string() }),
  execute: ({ city }) => `Sunny in ${city}`,
});
// Without forceReasoning, the SDK drops the effort for a model name that it doesn't know.
const openai = { forceReasoning: true, reasoningEffort: "low" };
if (STORE === "false") openai.store = false;
const messages = [];

for (const question of ["What is the weather in Paris?", "Do I need a coat?"]) {
  messages.push({ role: "user", content: question });
  const result = streamText({
    model: SURFACE === "chat" ? gateway.chat(MODEL) : gateway.responses(MODEL),
    messages,
    tools: { get_weather },
    stopWhen: stepCountIs(5),
    providerOptions: { openai },
  });
  for await (const part of result.fullStream) {
    if (part.type === "reasoning-delta") process.stderr.write(part.text);
    if (part.type === "text-delta") process.stdout.write(part.text);
    if (part.type === "error" || part.type === "tool-error") throw part.error;
  }
  messages.push(...(await result.responseMessages));
  console.log();
}
