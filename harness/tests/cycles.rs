//! No library crate of the workspace has an import cycle, among its files or among sibling modules.
//!
//! A file depends on each file that defines something that it names, in a `use` or in a path. A
//! re-export is followed to the definition, and is not itself a dependency. Test modules do not count.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// A path, split at each `::`. A module's own path starts at the crate's root, which is empty.
type Segments = Vec<String>;
type Graph = BTreeMap<Segments, BTreeSet<Segments>>;

#[derive(Default)]
struct Module {
    /// The module whose file holds this one. That is the module itself, unless it is inline.
    file: Segments,
    /// Each name that a `use` brings in, and the path that it stands for.
    imports: BTreeMap<String, Segments>,
    /// The paths that the module's code names, as they are written.
    references: Vec<Segments>,
}

#[derive(Default)]
struct Crate {
    modules: BTreeMap<Segments, Module>,
}

fn is(token: Option<&TokenTree>, text: &str) -> bool {
    token.is_some_and(|token| !matches!(token, TokenTree::Group(_)) && token.to_string() == text)
}

/// Splits the leading `a::b::c` off `tokens`. A trailing `::` is consumed too.
fn split_path(mut tokens: &[TokenTree]) -> (Segments, &[TokenTree]) {
    let mut path = Vec::new();
    while let [TokenTree::Ident(name), rest @ ..] = tokens {
        path.push(name.to_string());
        if !(is(rest.first(), ":") && is(rest.get(1), ":")) {
            return (path, rest);
        }
        tokens = &rest[2..];
    }
    (path, tokens)
}

/// Flattens a `use` tree into names and their paths. A glob has the name `*`.
fn use_tree(prefix: &[String], tokens: &[TokenTree]) -> Vec<(String, Segments)> {
    let (own, rest) = split_path(tokens);
    let mut path = [prefix, &own].concat();
    if own == ["self"] && !prefix.is_empty() {
        path.pop();
    }
    match rest {
        [TokenTree::Group(list)] => {
            let list: Vec<_> = list.stream().into_iter().collect();
            let items = list.split(|token| is(Some(token), ",")).filter(|item| !item.is_empty());
            items.flat_map(|item| use_tree(&path, item)).collect()
        }
        // The last token is the glob's star, or the name after `as`.
        [.., name] => vec![(name.to_string(), path)],
        [] => vec![(path.last().cloned().unwrap_or_default(), path)],
    }
}

impl Crate {
    /// Parses a crate from each file's path under `src`, and its text.
    fn parse<'a>(files: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let mut parsed = Self::default();
        for (name, text) in files.into_iter().filter(|&(name, _)| name != "main.rs") {
            let parts = name.trim_end_matches(".rs").split('/');
            let module: Segments =
                parts.filter(|&part| part != "mod" && name != "lib.rs").map(Into::into).collect();
            parsed.scan(&module, &module, text.parse().expect(name));
        }
        parsed
    }

    /// Collects the imports and references in `tokens`, including those inside macro calls.
    fn scan(&mut self, file: &Segments, module: &Segments, tokens: TokenStream) {
        self.modules.entry(module.clone()).or_default().file.clone_from(file);
        let tokens: Vec<_> = tokens.into_iter().collect();
        let (mut rest, mut is_public) = (&tokens[..], false);
        while let [token, after @ ..] = rest {
            let this = self.modules.get_mut(module).expect("the module was just added");
            let follows_pub = std::mem::take(&mut is_public);
            rest = match (token, after) {
                (TokenTree::Ident(word), _) if word == "pub" => {
                    is_public = true;
                    let has_scope = matches!(after.first(), Some(TokenTree::Group(scope))
                        if scope.delimiter() == Delimiter::Parenthesis);
                    &after[usize::from(has_scope)..]
                }
                (TokenTree::Ident(word), [name, body, after @ ..]) if word == "mod" => {
                    if let TokenTree::Group(body) = body {
                        let inline = [&module[..], &[name.to_string()]].concat();
                        self.scan(file, &inline, body.stream());
                    }
                    after
                }
                (TokenTree::Ident(word), _) if word == "use" && !is(after.first(), "<") => {
                    let end = after.iter().position(|token| is(Some(token), ";"));
                    let (tree, after) = after.split_at(end.expect("a `use` ends in a semicolon"));
                    for (name, path) in use_tree(&[], tree) {
                        // A glob cannot be followed by name, so even a public one is a dependency.
                        if !follows_pub || name == "*" {
                            this.references.push([&path[..], &["*".into()]].concat());
                        }
                        this.imports.insert(name, path);
                    }
                    after
                }
                (TokenTree::Ident(_), _) => {
                    let (path, after) = split_path(rest);
                    this.references.push(path);
                    after
                }
                (TokenTree::Group(group), _) => {
                    self.scan(file, module, group.stream());
                    after
                }
                // The name of a field or a method is not a path.
                (dot, [TokenTree::Ident(_), after @ ..])
                    if is(Some(dot), ".") && !is(after.first(), ":") =>
                {
                    after
                }
                _ => after,
            };
        }
    }

    /// The module that defines what `path` names when it is written in `start`. Returns `None` for
    /// another crate's item, and for a local name.
    fn resolve(&self, start: &Segments, path: &[String]) -> Option<Segments> {
        let mut module = start.clone();
        for (index, name) in path.iter().enumerate() {
            let child = [&module[..], &path[index..=index]].concat();
            let import = self.modules.get(&module).and_then(|module| module.imports.get(name));
            match (name.as_str(), import) {
                // A lone name is a variable or a keyword, unless it is imported.
                (_, None) if path.len() == 1 => return None,
                ("crate", _) => module.clear(),
                ("super", _) => _ = module.pop(),
                ("self" | "*", _) => {}
                _ if self.modules.contains_key(&child) => module = child,
                // `use name;` exports one of the module's macros, and `use name::name;` imports from
                // another crate.
                (_, Some(target)) if target.first() == Some(name) => {
                    return (target.len() == 1).then_some(module);
                }
                (_, Some(target)) => {
                    return self.resolve(&module, &[target, &path[index + 1..]].concat());
                }
                (_, None) => return (index > 0).then_some(module),
            }
        }
        Some(module)
    }

    /// Which files each file depends on.
    fn file_graph(&self) -> Graph {
        let mut graph = Graph::new();
        let is_test = |path: &Segments| path.iter().any(|name| name == "tests");
        for (path, module) in self.modules.iter().filter(|(path, _)| !is_test(path)) {
            let used = module.references.iter().filter_map(|used| self.resolve(path, used));
            let files = used.filter_map(|used| Some(self.modules.get(&used)?.file.clone()));
            graph.entry(module.file.clone()).or_default().extend(files);
        }
        graph
    }

    /// Each cycle, as the sorted names of the modules in it.
    fn cycles(&self) -> BTreeSet<String> {
        let files = self.file_graph();
        cycles_in(&files).chain(cycles_in(&sibling_graph(&files))).collect()
    }
}

/// Turns each dependency between two files into one between the sibling modules that contain them.
fn sibling_graph(files: &Graph) -> Graph {
    let mut graph = Graph::new();
    for (from, used) in files {
        for to in used {
            if let Some(fork) = from.iter().zip(to).position(|(from, to)| from != to) {
                graph.entry(from[..=fork].into()).or_default().insert(to[..=fork].into());
            }
        }
    }
    graph
}

/// The nodes that `start` leads to, including itself.
fn reachable<'a>(graph: &'a Graph, start: &'a Segments) -> BTreeSet<&'a Segments> {
    let (mut seen, mut pending) = (BTreeSet::from([start]), vec![start]);
    while let Some(node) = pending.pop() {
        pending.extend(graph.get(node).into_iter().flatten().filter(|next| seen.insert(next)));
    }
    seen
}

/// The strongly connected components with more than one node. Each comes once for every node in it.
fn cycles_in(graph: &Graph) -> impl Iterator<Item = String> {
    graph.keys().filter_map(|node| {
        let mut members = reachable(graph, node);
        members.retain(|other| reachable(graph, other).contains(node));
        let name =
            |path: &&Segments| if path.is_empty() { "crate".into() } else { path.join("::") };
        (members.len() > 1).then(|| members.iter().map(name).collect::<Vec<_>>().join(" "))
    })
}

fn read_crate(source: &Path) -> Crate {
    let paths = walkdir::WalkDir::new(source).into_iter().map(|entry| entry.unwrap().into_path());
    let files: Vec<_> = paths
        .filter(|path| path.extension().is_some_and(|ending| ending == "rs"))
        .map(|path| (fs::read_to_string(&path).unwrap(), path))
        .collect();
    Crate::parse(
        files.iter().map(|(text, path)| {
            (path.strip_prefix(source).unwrap().to_str().unwrap(), text.as_str())
        }),
    )
}

#[test]
fn no_library_crate_has_an_import_cycle() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let manifest: toml::Table =
        fs::read_to_string(root.join("Cargo.toml")).unwrap().parse().unwrap();
    let members = manifest["workspace"]["members"].as_array().unwrap();
    let (mut problems, mut dependencies) = (Vec::new(), 0);
    for folder in members.iter().map(|member| member.as_str().unwrap()) {
        let source = root.join(folder).join("src");
        if !source.join("lib.rs").exists() {
            continue;
        }
        let parsed = read_crate(&source);
        dependencies += parsed.file_graph().values().map(BTreeSet::len).sum::<usize>();
        let cycles = parsed.cycles();
        problems.extend(cycles.iter().map(|cycle| format!("{folder} has a cycle: {cycle}")));
    }
    assert!(problems.is_empty(), "{}", problems.join("\n"));
    assert!(dependencies > 100, "only {dependencies} dependencies were found");
}

fn cycles(files: &[(&str, &str)]) -> Vec<String> {
    Crate::parse(files.iter().copied()).cycles().into_iter().collect()
}

#[test]
fn a_cycle_is_found_however_its_last_dependency_is_written() {
    for text in [
        "use crate::a::A;",
        "use super::{a::{self, A}, c};",
        "use crate::a::*;",
        "use crate::Renamed as Other;",
        "pub use crate::a::A; fn f(_: A) {}",
        "fn f() { crate::a::g() }",
        "fn f() { 0..crate::a::END }",
        "exports! { fn f() { super::a::g::<u8>() } }",
        "macro_rules! m { () => { $crate::a::g() } }",
        "crate::a::exported! {}",
        "mod inner { use super::super::a::A; }",
    ] {
        let found = cycles(&[
            ("lib.rs", "mod a; mod b; mod c; pub use a::A as Renamed;"),
            ("a.rs", "use crate::b::B; pub(crate) use exported;"),
            ("b.rs", "use crate::c::C;"),
            ("c.rs", text),
        ]);
        assert_eq!(found, ["a b c"], "{text}");
    }
}

#[test]
fn a_cycle_is_found_between_folders_and_between_a_parent_and_its_child() {
    let folders = [
        ("a/x.rs", "use crate::b::y::Y;"),
        ("b/z.rs", "use crate::a::w::W;"),
        ("a/mod.rs", ""),
        ("a/w.rs", ""),
        ("b/mod.rs", ""),
        ("b/y.rs", ""),
    ];
    assert_eq!(cycles(&folders), ["a b"]);
    let family = [("a/mod.rs", "mod x; fn f() { x::g() }"), ("a/x.rs", "use super::Shared;")];
    assert_eq!(cycles(&family), ["a a::x"]);
}

#[test]
fn re_exports_comments_strings_variables_and_tests_are_not_dependencies() {
    let found = cycles(&[
        (
            "lib.rs",
            "mod a; pub(crate) mod b; pub use {a::A, b::B}; const N: u8 = { let a = 1; a };",
        ),
        ("a.rs", "use crate::{B, N}; use half::half; fn f() -> impl Sized + use<> { half() }"),
        (
            "b.rs",
            "/// See [`crate::A`].\nconst S: &str = \"crate::a::A\"; // crate::a\nmod tests { use crate::A; }",
        ),
    ]);
    assert_eq!(found, [""; 0]);
}
