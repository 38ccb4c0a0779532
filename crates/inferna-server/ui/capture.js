// An AudioWorklet that posts its one channel as 16-bit little-endian samples.

// What is held when the microphone stops is lost, so this is short: 43 ms at 48 kHz.
const BATCH_BYTES = 4096;

class Capture extends AudioWorkletProcessor {
  batch = new DataView(new ArrayBuffer(BATCH_BYTES));
  filled = 0;

  process([[samples = []]]) {
    for (const sample of samples) {
      this.batch.setInt16(this.filled, Math.round(Math.max(-1, Math.min(1, sample)) * 32767), true);
      this.filled = (this.filled + 2) % BATCH_BYTES;
      if (!this.filled) this.port.postMessage(this.batch.buffer);
    }
    return true;
  }
}

registerProcessor("capture", Capture);
