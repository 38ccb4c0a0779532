<?php

// Written by `make generate` from the declarations in Rust. Do not edit.

namespace Inferna;

enum ErrorCode: int
{
    /** An argument is unknown, or has a value that cannot be honoured. The message names it. */
    case InvalidArgument = 2;
    /** The prompt leaves no room for a reply. */
    case ContextOverflow = 3;
    /** No file, folder, repository or short name matches. */
    case ModelNotFound = 4;
    /** The model is damaged, or of a kind that cannot do what was asked. */
    case InvalidModel = 5;
    /** The hub could not be reached, or refused. */
    case Download = 6;
    /** A file could not be read or written. */
    case File = 7;
    /** The chat template is missing or broken, or refuses the conversation. */
    case Template = 8;
    /** A reply does not fit its schema. */
    case Parse = 9;
    /** This CPU lacks instructions that this build needs. */
    case UnsupportedCpu = 10;
    /** There is too little free memory. */
    case OutOfMemory = 11;
    /** The object, or the model that it runs on, was closed. */
    case Closed = 12;
    /** The caller cancelled the work. */
    case Cancelled = 13;
    /** The process was forked after a model was loaded. */
    case Fork = 14;
    /** The engine failed for a reason that the caller did not cause. */
    case Engine = 1;
}
