// Show an SDK two calls that are open at once, and print the calls that its stream helper reports as finished.
const calls = [0, 1].map((index) => ({ index, id: `call_${index}`, start: `{"n":${index}`, end: "}" }));
const streamOf = (frames) => new Response(frames.map((frame) => `${JSON.stringify(frame)}\n`).join("")).body;
const finished = [];

if (process.argv[2] === "chat") {
  const { ChatCompletionStream } = await import("openai/lib/ChatCompletionStream");
  const chunk = (delta, finish_reason = null) => ({ id: "c", choices: [{ index: 0, delta, finish_reason }] });
  const frames = [
    ...calls.map(({ index, id, start }) =>
      chunk({ role: "assistant", tool_calls: [{ index, id, type: "function", function: { name: "f", arguments: start } }] }),
    ),
    ...calls.map(({ index, end }) => chunk({ tool_calls: [{ index, function: { arguments: end } }] })),
    chunk({}, "tool_calls"),
  ];
  const stream = ChatCompletionStream.fromReadableStream(streamOf(frames));
  await stream.on("tool_calls.function.arguments.done", (call) => finished.push(call.arguments)).done();
} else {
  const { MessageStream } = await import("@anthropic-ai/sdk/lib/MessageStream");
  const delta = (index, partial_json) => ({ type: "content_block_delta", index, delta: { type: "input_json_delta", partial_json } });
  const frames = [
    { type: "message_start", message: { id: "m", role: "assistant", content: [], usage: {} } },
    ...calls.flatMap(({ index, id, start }) => [
      { type: "content_block_start", index, content_block: { type: "tool_use", id, name: "f", input: {} } },
      delta(index, start),
    ]),
    ...calls.flatMap(({ index, end }) => [delta(index, end), { type: "content_block_stop", index }]),
    { type: "message_stop" },
  ];
  const stream = MessageStream.fromReadableStream(streamOf(frames));
  await stream.on("contentBlock", (block) => finished.push(block.id)).done();
}
console.log(JSON.stringify(finished));
