// Find events with an exported stream on onnxruntime-web. In a page, pass the model's URL to `create` instead.
//
//   npm install                                            (in this directory)
//   node onnx_stream.mjs model.onnx 30 < frames.jsonl      (each line is [[x, y, z], ...])

import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { InferenceSession, Tensor } from "onnxruntime-web";

const session = await InferenceSession.create(readFileSync(process.argv[2]));
let state = new Tensor("float32", [Number(process.argv[3])]); // the initial state is [fps]

for await (const line of createInterface({ input: process.stdin })) {
  const joints = JSON.parse(line);
  const frames = new Tensor("float32", joints.flat(), [1, joints.length, joints[0].length]);
  const { next_state, label, start, end, count } = await session.run({ frames, state });
  state = next_state;
  for (const [index, name] of label.data.entries()) {
    console.log(`${name} x${count.data[index]}: frames ${start.data[index]} to ${end.data[index]}`);
  }
}
