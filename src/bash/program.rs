//! Which programs check something, told by their names and arguments.

/// Their success shows nothing about the work.
const NO_CHECKS: &str = ": . alias awk base64 basename break cat cd chmod chown clear column continue cp cut date df dirname du \
    echo eval exit export false find fmt fold free head hostname id kill less ln mkdir mktemp more mv nl paste pkill popd printenv \
    printf ps pushd pwd read return rev rm sed seq set shift shopt sleep sort source sync tac tail tee touch tr trap true umask \
    uname uniq unset uptime wait wc whoami yes";
const NO_GIT_CHECKS: &str =
    "add branch checkout commit config diff init log reset restore show stash status switch tag";
const WRAPPERS: &str = "builtin command env exec nice nohup poetry run stdbuf sudo time timeout uv xargs";
/// An inline program with none of these cannot have looked at the work.
const REACHES_OUT: [&str; 6] = ["import", "require", "assert", "open(", "fetch(", "stdin"];
/// With one of these, an inline program may go on past an assertion that is false.
const SWALLOWS: [&str; 10] = [
    "except:",
    "Exception",
    "AssertionError",
    "catch",
    "finally",
    "suppress",
    " -O",
    "assert True",
    "assert(true",
    "console.assert",
];

/// A simple command, past any words that only start its program.
pub(crate) struct Program<'a> {
    pub(crate) name: &'a str,
    pub(crate) arguments: Vec<&'a str>,
}

impl<'a> Program<'a> {
    pub(crate) fn new(words: impl Iterator<Item = &'a str>) -> Self {
        let name_of = |word: &'a str| word.trim_matches(['"', '\'', '\\']).rsplit('/').next().unwrap_or("");
        let mut words = words.skip_while(|word| {
            is_in(WRAPPERS, word.trim_start_matches("/usr/bin/"))
                || word.contains('=')
                || word.starts_with(|c: char| "-<>".contains(c) || c.is_ascii_digit())
        });
        Self { name: words.next().map_or("", name_of), arguments: words.collect() }
    }

    pub(crate) fn is_search(&self) -> bool {
        is_in("grep egrep fgrep rg", self.name)
    }

    pub(crate) fn is_shell(&self) -> bool {
        is_in("bash sh zsh dash", self.name)
    }

    /// Whether it runs Python or JavaScript that stands in the command.
    pub(crate) fn is_inline(&self) -> bool {
        let is_interpreter = self.name.starts_with("python") || self.name == "node";
        let mut options = self.arguments.iter().take_while(|word| word.starts_with('-'));
        is_interpreter && (self.arguments.is_empty() || options.any(|word| is_in("- -c -e -p --eval", word)))
    }

    /// Whether it prints only words of the command.
    pub(crate) fn is_constant(&self) -> bool {
        is_in("echo printf true yes", self.name) && !self.arguments.iter().any(|word| word.contains(['$', '`']))
    }

    /// Whether a group of short options, such as `-euo`, holds `letter`.
    pub(crate) fn has_option(&self, sign: char, letter: char) -> bool {
        let groups = self.arguments.iter().filter_map(|word| word.strip_prefix(sign));
        groups.take_while(|group| *group != "-").any(|group| !group.starts_with('-') && group.contains(letter))
    }

    /// Whether its success shows something about the work. `text` is the command with its here-document.
    pub(crate) fn is_check(&self, text: &str) -> bool {
        let has_one_of = |list: &str| self.arguments.iter().any(|word| is_in(list, word));
        let has_operand = self.arguments.iter().any(|word| !word.starts_with('-') && !is_in(". .. / ~", word));
        match self.name {
            "git" if has_one_of("diff") => has_one_of("--exit-code --quiet --check"),
            "git" => !has_one_of(NO_GIT_CHECKS),
            name if name == "ls" || self.is_shell() => has_operand,
            _ if self.is_search() => !text.contains("<<"),
            _ if self.is_inline() => REACHES_OUT.iter().any(|word| text.contains(word)),
            name => !name.is_empty() && !is_in(NO_CHECKS, name),
        }
    }
}

/// Where the first assertion of an inline program is, if a false one would end it.
pub(crate) fn first_assertion(code: &str) -> Option<usize> {
    let is_statement = |at: &usize| {
        code[..*at].trim_end_matches([' ', '\t']).ends_with(['\n', ';', ':', '"', '\''])
            && code[*at + "assert".len()..].starts_with([' ', '(', '.'])
    };
    let first = code.match_indices("assert").map(|(at, _)| at).find(is_statement);
    first.filter(|_| !SWALLOWS.iter().any(|word| code.contains(word)))
}

/// A test of constants always comes out the same.
pub(crate) fn is_real_test(test: &str) -> bool {
    let words: Vec<_> = test.split_whitespace().collect();
    let tests_a_file = |pair: &[&str]| is_in("-d -e -f -L -r -s -w -x -nt -ot", pair[0]) && !is_in(". .. / ~", pair[1]);
    test.contains(['$', '`']) || words.windows(2).any(tests_a_file)
}

fn is_in(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}
