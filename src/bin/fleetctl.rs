fn main() -> std::process::ExitCode {
    fleet_controller::main()
}
