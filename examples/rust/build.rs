//! Compiles the model into a static library. The `ingot` command must be on the PATH.
use std::{env, process::Command};

const MODEL: &str = "../demo/digits.onnx";

fn main() {
    let folder = env::var("OUT_DIR").unwrap();
    let target = match env::var("CARGO_CFG_TARGET_ARCH").unwrap().as_str() {
        "x86_64" => "x86-64-v2,x86-64-v3,x86-64-v4",
        "aarch64" => "aarch64",
        other => panic!("Ingot writes no static library for {other}"),
    };
    let status = Command::new("ingot")
        .args(["compile", MODEL, "--name", "digits", "--target", target])
        .args(["-o", &format!("{folder}/libdigits.a")])
        .status()
        .expect("can't start ingot");
    assert!(status.success());
    println!("cargo:rerun-if-changed={MODEL}");
    println!("cargo:rustc-link-search=native={folder}");
    println!("cargo:rustc-link-lib=static=digits");
}
