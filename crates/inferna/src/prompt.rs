//! What a model is asked.

use inferna_chat::Message;
use inferna_core::Token;

/// Text or a conversation. Strings and lists of messages convert to it.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Prompt {
    /// One message from the user. It is continued as it is with `raw`, or if the model has no
    /// chat template.
    Text(String),
    /// A conversation for the model to answer.
    Chat(Vec<Message>),
    /// Token ids, which are continued as they are.
    Tokens(Vec<Token>),
}

impl From<&str> for Prompt {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<&String> for Prompt {
    fn from(text: &String) -> Self {
        Self::Text(text.clone())
    }
}

impl From<String> for Prompt {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<&[Message]> for Prompt {
    fn from(messages: &[Message]) -> Self {
        Self::Chat(messages.into())
    }
}

impl From<Vec<Message>> for Prompt {
    fn from(messages: Vec<Message>) -> Self {
        Self::Chat(messages)
    }
}
