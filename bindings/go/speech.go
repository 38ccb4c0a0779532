package inferna

// #include <inferna.h>
import "C"

import (
	"context"
	"unsafe"
)

// Word is a word with its times in seconds.
type Word struct {
	Start       float64 `json:"start"`
	End         float64 `json:"end"`
	Text        string  `json:"text"`
	Probability float64 `json:"probability"`
	Speaker     string  `json:"speaker"`
}

// Segment is about a sentence.
type Segment struct {
	Start        float64 `json:"start"`
	End          float64 `json:"end"`
	Text         string  `json:"text"`
	Words        []Word  `json:"words"`
	Speaker      string  `json:"speaker"`
	Language     string  `json:"language"`
	AvgLogprob   float64 `json:"avg_logprob"`
	NoSpeechProb float64 `json:"no_speech_prob"`
}

// Gap is a stretch of a damaged file that could not be read.
type Gap struct {
	Start float64 `json:"start"`
	// End is nil if all the rest is lost.
	End    *float64 `json:"end"`
	Reason string   `json:"reason"`
}

// Transcript is the text of a recording.
type Transcript struct {
	Text     string    `json:"text"`
	Language string    `json:"language"`
	Duration float64   `json:"duration"`
	Segments []Segment `json:"segments"`
	Gaps     []Gap     `json:"gaps"`
}

// Audio is a recording, from AudioFile, AudioBytes or AudioSamples.
type Audio struct {
	start func(c *call, model C.inferna_handle, options C.inferna_json, stream *C.inferna_handle) status
}

// AudioFile is the recording at a path.
func AudioFile(path string) Audio {
	return Audio{func(c *call, model C.inferna_handle, options C.inferna_json, stream *C.inferna_handle) status {
		return C.inferna_transcriber_stream_file(model, c.text("path", path), options, c.signal(), stream)
	}}
}

// AudioBytes is the contents of a file.
func AudioBytes(file []byte) Audio {
	return Audio{func(c *call, model C.inferna_handle, options C.inferna_json, stream *C.inferna_handle) status {
		bytes := C.inferna_bytes{(*C.uint8_t)(unsafe.SliceData(file)), C.size_t(len(file))}
		return C.inferna_transcriber_stream_bytes(model, bytes, options, c.signal(), stream)
	}}
}

// AudioSamples is one channel of samples from -1 to 1, at rate hertz.
func AudioSamples(samples []float32, rate int) Audio {
	return Audio{func(c *call, model C.inferna_handle, options C.inferna_json, stream *C.inferna_handle) status {
		floats := C.inferna_floats{(*C.float)(unsafe.SliceData(samples)), C.size_t(len(samples))}
		return C.inferna_transcriber_stream_samples(model, floats, C.int64_t(rate), options, c.signal(), stream)
	}}
}

// Transcriber is a Whisper model.
type Transcriber struct{ resource }

// LoadTranscriber takes a path, a hub id or a short name.
func LoadTranscriber(ctx context.Context, model string, options Options) (*Transcriber, error) {
	return open[Transcriber](ctx, func(c *call, transcriber *C.inferna_handle) status {
		name := c.text("model", model)
		return C.inferna_transcriber_load(name, c.options(options), c.signal(), transcriber)
	})
}

// Transcribe gives the text of a recording.
func (t *Transcriber) Transcribe(ctx context.Context, audio Audio, options Options) (*Transcript, error) {
	return t.Stream(ctx, audio, options).Result()
}

// Stream starts to transcribe a recording.
func (t *Transcriber) Stream(ctx context.Context, audio Audio, options Options) *Stream[Segment, Transcript] {
	return start[Segment, Transcript](ctx, t.resource, func(c *call, stream *C.inferna_handle) status {
		if audio.start == nil {
			panic(refusal{"audio", "must come from AudioFile, AudioBytes or AudioSamples"})
		}
		return audio.start(c, c.id(t.resource), c.options(options), stream)
	})
}
