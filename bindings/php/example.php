<?php

// Answers a prompt: php example.php MODEL PROMPT

require __DIR__ . '/vendor/autoload.php';

[, $model, $prompt] = $argv;
foreach (Inferna\LLM::load($model)->stream($prompt, max_tokens: 512) as $part) {
    echo $part['text'] ?? '';
}
echo "\n";
