//! Just enough of the shell's grammar to tell which programs a command line runs. Nothing is expanded.

use std::mem::take;

/// The words of each simple command in `script`, without quotes, redirections and leading assignments. It stops at the
/// body of a here-document.
pub fn commands(script: &str) -> Vec<Vec<String>> {
    let (mut lexer, mut chars) = (Lexer::default(), script.chars().peekable());
    let (mut quote, mut has_document) = (None, false);
    while let Some(c) = chars.next() {
        match (c, quote) {
            _ if quote == Some(c) => quote = None,
            ('\\', Some('"')) => lexer.push(chars.next_if(|c| "\"\\$`".contains(*c)).unwrap_or('\\')),
            (_, Some(_)) => lexer.push(c),
            ('\'' | '"', _) => {
                quote = Some(c);
                lexer.word.get_or_insert_default();
            }
            ('\\', _) => chars.next().filter(|c| *c != '\n').into_iter().for_each(|c| lexer.push(c)),
            ('#', _) if lexer.word.is_none() => while chars.next_if(|c| *c != '\n').is_some() {},
            ('<' | '>', _) => {
                has_document |= c == '<' && chars.next_if_eq(&'<').is_some() && chars.peek() != Some(&'<');
                while chars.next_if(|c| "<>&".contains(*c)).is_some() {}
                lexer.word.take_if(|word| word.len() == 1 && word.starts_with(|c: char| c.is_ascii_digit()));
                lexer.end_word();
                lexer.is_redirection = true;
            }
            ('&', _) if chars.peek() == Some(&'>') => lexer.end_word(),
            ('\n', _) if has_document => break,
            ('\n' | ';' | '|' | '&' | '(' | ')', _) => lexer.end_command(),
            _ if c.is_whitespace() => lexer.end_word(),
            _ => lexer.push(c),
        }
    }
    lexer.end_command();
    lexer.commands
}

#[derive(Default)]
struct Lexer {
    commands: Vec<Vec<String>>,
    words: Vec<String>,
    word: Option<String>,
    /// The next word is a redirection's target.
    is_redirection: bool,
}

impl Lexer {
    fn push(&mut self, c: char) {
        self.word.get_or_insert_default().push(c);
    }

    fn end_word(&mut self) {
        let Some(word) = self.word.take() else { return };
        let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_');
        let is_assignment = self.words.is_empty() && word.split_once('=').is_some_and(|it| is_name(it.0));
        if !take(&mut self.is_redirection) && !is_assignment {
            self.words.push(word);
        }
    }

    fn end_command(&mut self) {
        self.end_word();
        self.is_redirection = false;
        if !self.words.is_empty() {
            self.commands.push(take(&mut self.words));
        }
    }
}
