//! Expressions against a real API server, and against the limits.

use serde_json::json;

use super::*;

fn object() -> [(&'static str, Value); 1] {
    let conditions = json!([{"type": "Admitted", "status": "True"}]);
    [("object", from_json(&json!({"spec": {"parallelism": 3}, "status": {"conditions": conditions}})))]
}

fn test(text: &str) -> Result<bool, String> {
    Expression::compile(text)?.test(&object())
}

#[test]
fn a_policy_expression_ends_as_on_a_real_api_server() {
    let lines = include_str!("recorded.txt").lines().filter(|line| !line.starts_with('#'));
    let differs = |line: &str| {
        let (real, text) = line.split_once(' ')?;
        let own = match Expression::compile_for_policy(text).map(|expression| expression.test(&[])) {
            Err(why) => format!("refused: {why}"),
            Ok(Err(why)) => format!("error: {why}"),
            Ok(Ok(result)) => result.to_string(),
        };
        (!own.starts_with(real)).then(|| format!("{line}\n    {own}\n"))
    };
    let differences = String::from_iter(lines.filter_map(differs));
    assert!(differences.is_empty(), "{differences}");
}

#[test]
fn an_invariant_has_conditions_and_arithmetic_on_quantities() {
    for text in [
        "object.spec.parallelism + 1 == 4",
        "object.?status.?active.orValue(0) == 0",
        "quantity('20Pi').isGreaterThan(quantity('10Pi')) && quantity('500m') < 1.0 && quantity('2').asInteger() == 2",
        "[quantity('1Gi'), quantity('1Gi')].sum() == quantity('1Gi').add(quantity('1Gi')) && [].sum() == 0",
        "object.hasCondition('Admitted') && !object.hasCondition('Evicted')",
        "'A-b'.lowerAscii().matches('^a-') && math.greatest(1, 2) == 2 && math.ceil(0.5) == 1.0",
        "['bb', 'a', 'a'].distinct().sortBy(word, word.size()) == ['a', 'bb']",
        "{'e': 1, 'd': 1, 'c': 1, 'b': 1, 'a': 1}.map(key, key).join() == 'abcde'",
    ] {
        assert_eq!(test(text), Ok(true), "{text}");
    }
}

#[test]
fn the_variables_are_the_names_that_no_loop_binds() {
    let text = "jobs.all(job, type(job) == map && sets.contains(pods, [job])) && b.exists(i, v, i == v.x)";
    assert_eq!(Expression::compile(text).unwrap().variables(), ["b", "jobs", "pods"]);
}

#[test]
fn a_bad_expression_is_an_error_rather_than_false() {
    for text in ["object.spec.", "object.spec.missing == 1", "object.spec.parallelism", "", "quantity('x') > 1.0"] {
        assert!(test(text).is_err(), "{text}");
    }
}

#[test]
fn each_way_to_run_away_meets_a_named_limit() {
    let long = "['aaaaaaaaaa'].map(s, s.replace('a', s)).map(s, s.replace('a', s))";
    let cases = [
        ("(".repeat(5000), "nesting"),
        (format!("1{}", " + 1".repeat(200)), "nesting"),
        ("[lists.range(100000)].all(l, l.all(a, l.all(b, true))) || true".into(), "cost"),
        (format!("['aaaaaaaa']{}.size() > 0", ".map(s, s + s + s + s + s + s + s + s)".repeat(12)), "cost"),
        (format!("[{long}.map(s, s + s + s)]{}.size() > 0", ".map(l, [l, l, l, l, l, l, l, l])".repeat(12)), "cost"),
        (format!("{long}.map(s, s.replace('a', s + s)).size() > 0"), "cost"),
        (format!("{long}.map(s, s.split('').join(s + s)).size() > 0"), "cost"),
        ("lists.range(10000).distinct().size() > 0".into(), "cost"),
    ];
    for (text, limit) in cases {
        let error = test(&text).unwrap_err();
        assert!(error.contains(&format!("over the limit on {limit}")), "{text}: {error}");
    }
}

#[test]
fn the_limit_grows_with_the_lists_that_an_invariant_reads() {
    let costly = |list| format!("{list}.all(n, true || [{}].size() > 0)", "n, ".repeat(500));
    let jobs = [("jobs", Value::from(Vec::from_iter(0..3000i64)))];
    assert_eq!(Expression::compile(&costly("jobs")).unwrap().test(&jobs), Ok(true));
    assert!(test(&costly("lists.range(3000)")).is_err());
}
