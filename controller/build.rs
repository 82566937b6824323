fn main() {
    // `include_dir!` does not tell cargo about files that are added to its folder.
    println!("cargo::rerun-if-changed=../configs");
    println!("cargo::rerun-if-changed=../plans");
}
