<?php

// Runs the case in its argument, and prints the result as JSON, or "error CODE MESSAGE".

use Inferna\{Batch, Context, Embedder, InfernaException, LLM, Model, SamplerChain, Transcriber};

require __DIR__ . '/vendor/autoload.php';

function cancel(string $model, string $input, array $options): mixed
{
    foreach ($stream = LLM::load($model)->stream($input, ...$options) as $_) {
        $stream->cancel();
    }
    return $stream->result();
}

function loop(string $model, string $input, array $options): array
{
    $weights = Model::builder($model)->useMmap(true)->build();
    $context = new Context($weights, ...$options);
    [$chain, $batch] = [(new SamplerChain())->addGreedy(), new Batch(16, 1)];
    $batch->addSequence(0, $weights->tokenize($input));
    $context->decodeBatch($batch);
    for ($step = 0; $step < 3; $step++) {
        $context->decode([$context->sample($chain)]);
    }
    return $context->tokens();
}

extract(json_decode($argv[1], true));
try {
    echo json_encode(match ($call) {
        'complete' => LLM::load($model)->complete($input, ...$options),
        'chat' => LLM::load($model)->chat($input, ...$options),
        'parse' => LLM::load($model)->complete($input, ...$options)->parsed(),
        'stream' => [...LLM::load($model)->stream($input, ...$options)],
        'embed' => Embedder::load($model)->embed($input, ...$options),
        'transcribe' => Transcriber::load($model)->transcribe($input, ...$options),
        'cancel' => cancel($model, $input, $options),
        'loop' => loop($model, $input, $options),
    });
} catch (InfernaException $error) {
    echo "error {$error->getCode()} {$error->getMessage()}";
}
