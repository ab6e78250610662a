fn main() -> std::process::ExitCode {
    eks_deploy::main()
}
