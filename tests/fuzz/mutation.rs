//! Changes the JSON in an input and leaves it well-formed, which a change of bytes seldom does.

use std::sync::LazyLock;

use fastrand::Rng;
use serde_json::{Value, json};

static WORDS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let words = std::fs::read_to_string(std::env::var("WORDS").unwrap()).unwrap();
    words.lines().filter(|word| !word.contains('\\')).map(|word| word.trim_matches('"').into()).collect()
});

/// `None` if the line that it picks holds no JSON.
pub fn mutate(input: &str, random: &mut Rng) -> Option<String> {
    let mut lines: Vec<_> = input.split('\n').map(String::from).collect();
    let (at, _) = random.choice(lines.iter().enumerate().filter(|(_, line)| line.contains('{')).collect::<Vec<_>>())?;
    let (lead, json) = lines[at].split_at(lines[at].find('{')?);
    let mut value: Value = serde_json::from_str(json).ok()?;
    let mut donor = value.clone();
    let new = if random.u8(..4) == 0 { some_part(&mut donor, random).take() } else { any_value(random) };
    match (some_part(&mut value, random), random.u8(..4)) {
        (Value::Object(fields), 0 | 1) => _ = fields.insert(word(random), new),
        (Value::Object(fields), 2) => fields.retain(|_, _| random.u8(..4) > 0),
        (Value::Array(items), 0..3) => items.push(items.first().filter(|_| random.bool()).cloned().unwrap_or(new)),
        (Value::String(text), 0 | 1) => {
            text.insert_str(text.floor_char_boundary(random.usize(..=text.len())), &word(random))
        }
        (part, _) => *part = new,
    }
    let line = format!("{lead}{value}");
    if random.u8(..4) == 0 {
        lines.insert(random.usize(..=lines.len()), line + "\n");
    } else {
        lines[at] = line;
    }
    Some(lines.join("\n"))
}

fn some_part<'a>(value: &'a mut Value, random: &mut Rng) -> &'a mut Value {
    let count = value.as_array().map(Vec::len).or(value.as_object().map(|fields| fields.len())).unwrap_or(0);
    if count == 0 || random.u8(..5) == 0 {
        return value;
    }
    match value {
        Value::Array(items) => some_part(&mut items[random.usize(..count)], random),
        Value::Object(fields) => some_part(fields.values_mut().nth(random.usize(..count)).unwrap(), random),
        leaf => leaf,
    }
}

fn any_value(random: &mut Rng) -> Value {
    let edges = json!([null, true, false, 0, 1, -1, u64::MAX, i64::MAX, i64::MIN, 1e308, 0.5, "", "é😀", [], {}]);
    match random.u8(..6) {
        0 => json!([any_value(random)]),
        1 => json!({word(random): any_value(random)}),
        2 | 3 => word(random).into(),
        _ => random.choice(edges.as_array().unwrap()).unwrap().clone(),
    }
}

fn word(random: &mut Rng) -> String {
    random.choice(WORDS.iter()).unwrap().clone()
}
