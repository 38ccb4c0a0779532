// The microphone, as batches of samples.

const REASONS = {
  NotAllowedError: "This page may not use the microphone. Allow it in the browser's settings for this site.",
  NotFoundError: "No microphone was found.",
  NotReadableError: "The microphone cannot be opened. Another program may be using it.",
};

/** A browser hides these from an insecure page, which can then still say what is wrong. */
export const mayCapture = !isSecureContext || Boolean(navigator.mediaDevices?.getUserMedia && window.AudioWorkletNode);

/** Gives `onSamples` 16-bit mono until `signal` releases the microphone. Returns the sample rate. */
export async function capture(signal, onSamples, onLost) {
  if (!isSecureContext) throw new Error("A browser lends its microphone only to pages on localhost or HTTPS.");
  // Safari starts a context only during the click, so this comes before any wait.
  const context = new AudioContext();
  let [stream, node] = [];
  const release = () => {
    stream?.getTracks().forEach((track) => track.stop());
    node?.port.close();
  };
  signal.addEventListener("abort", () => (release(), context.close()));
  // Whisper was trained on noisy speech, and hears less well through a noise suppressor.
  stream = await navigator.mediaDevices.getUserMedia({ audio: { noiseSuppression: false } }).catch((error) => {
    throw new Error(REASONS[error.name] ?? `The microphone cannot be used: ${error.message}`);
  });
  // The browser's question may be answered after the user has given up.
  if (signal.aborted) release();
  signal.throwIfAborted();
  stream.getTracks()[0].onended = onLost;
  await context.audioWorklet.addModule("ui/capture.js").catch(() => Promise.reject(new Error("The server cannot be reached.")));
  signal.throwIfAborted();
  node = new AudioWorkletNode(context, "capture", { channelCount: 1, channelCountMode: "explicit" });
  node.port.onmessage = ({ data }) => onSamples(data);
  // The node's output is silent. Only a node that leads to the destination is sure to be run.
  context.createMediaStreamSource(stream).connect(node).connect(context.destination);
  return context.sampleRate;
}
