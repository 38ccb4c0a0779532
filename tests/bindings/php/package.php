<?php

// Prints "held" if every check does, and then ends with a model that is busy.

use Inferna\{Batch, Context, Embedder, ErrorCode, InfernaException, LLM, Model};
use Inferna\{SamplerChain, Transcriber};

require __DIR__ . '/vendor/autoload.php';

function check(bool $holds): void
{
    $holds or throw new AssertionError('it does not hold');
}

function fails(callable $call, ErrorCode|string $kind, string $words = ''): void
{
    try {
        $call();
    } catch (Throwable $error) {
        $found = $error instanceof InfernaException ? $error->kind : $error::class;
        $found === $kind && str_contains($error->getMessage(), $words) or throw $error;
        return;
    }
    throw new AssertionError('it did not fail');
}

function refused(callable $call, string $words): void
{
    fails($call, ErrorCode::InvalidArgument, $words);
}

function isMapped(string $file): bool
{
    return str_contains(file_get_contents('/proc/self/maps'), $file);
}

$llm = LLM::load(getenv('MODEL'), n_ctx: 4096, temperature: 0);

refused(fn () => $llm->complete("a\0b"), 'prompt: must not have a NUL');
refused(fn () => $llm->complete("\xff"), 'prompt: must be UTF-8');
refused(fn () => $llm->chat([['role' => 'user', 'content' => "\xff"]]), 'messages: ');
refused(fn () => $llm->complete('a', top_p: NAN), 'top_p: ');
refused(fn () => $llm->complete('a', ['max_tokens' => 1]), 'must be given by name');
refused(fn () => $llm->stream('a', maxTokens: 1), 'did you mean max_tokens?');
refused(fn () => (new Batch())->addSequence(0, [-1]), 'tokens: ');
refused(fn () => new Batch(-1), 'max_tokens: ');
fails(fn () => clone $llm, Error::class);
fails(fn () => serialize($llm), LogicException::class);

// Leaving a stream stops it.
foreach ($left = $llm->stream('a', ignore_eos: true) as $_) {
    break;
}
fails($left->result(...), ErrorCode::Cancelled);
while ($llm->status()['running'] > 0) {
    usleep(1000);
}

// A call with no arguments goes back into the conversation.
$messages = [['role' => 'user', 'content' => 'What time is it?']];
$tools = [['name' => 'get_time', 'parameters' => ['type' => 'object', 'properties' => (object) []]]];
$stream = $llm->stream($messages, tools: $tools, tool_choice: 'required', parallel_tool_calls: false);
check([...$stream] === [['tool_call' => $stream->result()->toolCalls[0]]]);
$reply = $stream->result();
$result = ['role' => 'tool', 'tool_call_id' => $reply->toolCalls[0]['id'], 'content' => 'noon'];
$reply = $llm->chat([...$messages, $reply->message, $result], tools: $tools, max_tokens: 1);
check($reply->stats['generated_tokens'] === 1);
$reply = $llm->complete('a', response_format: ['const' => 5], seed: -2);
check($reply->parsed() === 5 && "$reply" === '5' && $reply->seed === '18446744073709551614');

// A stream ends with its model, and keeps one that has no other reference.
$stream = $llm->stream('a', ignore_eos: true);
$llm->close();
$llm->close();
fails($stream->result(...), ErrorCode::Closed);
fails($llm->status(...), ErrorCode::Closed);
$stream = LLM::load(getenv('OTHER_MODEL'))->stream('a', ignore_eos: true, max_tokens: 9);
check($stream->result()->finishReason === 'length' && isMapped(getenv('OTHER_MODEL')));
unset($stream);
check(!isMapped(getenv('OTHER_MODEL')));

// A context outlives its model.
$model = Model::builder(getenv('MODEL'))->gpuLayers(0)->kernels(false)->build();
$tokens = $model->tokenize('Monday, Tuesday');
check($model->detokenize(array_slice($tokens, 0, 2)) === 'Monday,' && $model->detokenize([]) === '');
check([$model->nCtxTrain(), $model->embeddingDim(), $model->isEndToken(2)] === [8192, 576, true]);
[$context, $size] = [new Context($model, n_ctx: 256), $model->vocabSize()];
unset($model);
$context->decode($tokens);
check(count($context->logits()) === $size && $context->nCtx() === 256);
$context->truncate(1);
check($context->tokens() === [$tokens[0]]);
$context->clear();
($batch = new Batch())->addSequence(0, $tokens);
check($context->tokens() === [] && count($batch) === count($tokens));
$batch->clear();
$chain = (new SamplerChain())->addPenalties(8, 1.1)->addDry(0.5)->addTopK(40)->addTopP(0.9);
$chain->addMinP(0.01)->addTypical(0.9)->addTopNSigma(3)->addXtc(0.1)->addTemperature(0.7);
$chain->addMirostat()->addDist(3)->reset();
check($context->generate('a', 2, $chain)->seed === 3 && count($batch) === 0);

// Vectors come in a batch, and audio from memory.
$embedder = Embedder::load(getenv('EMBEDDER'));
$alone = (new Context(Model::load(getenv('EMBEDDER')), embeddings: true))->getEmbedding('b');
$products = array_map(fn ($x, $y) => $x * $y, $embedder->embedBatch(['a', 'b'])[1], $alone);
check(array_sum($products) > 0.999 && $embedder->embedBatch([]) === []);
$transcriber = Transcriber::load(getenv('WHISPER'));
$segments = [...$transcriber->streamBytes(file_get_contents(getenv('RECORDING')))];
check(str_contains($segments[0]['text'], 'my fellow Americans'));
check($transcriber->streamSamples(array_fill(0, 8000, 0), 8000)->result()['duration'] === 1.0);
refused(fn () => $transcriber->streamSamples(['a'], 8000), 'samples: ');

foreach (LLM::load(getenv('MODEL'))->stream('a', ignore_eos: true) as $_) {
    exit('held');
}
