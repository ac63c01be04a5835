//! `kiln completions` and `kiln man`, both made from the definition of the arguments.

use clap::Command;
use clap_complete::Shell;

use super::terminal;

pub fn completions(shell: Shell, mut command: Command) {
    let mut script = vec![];
    clap_complete::generate(shell, &mut command, "kiln", &mut script);
    terminal::print(String::from_utf8_lossy(&script).trim_end());
}

/// One page, with a section for each command.
pub fn man_page(mut command: Command) {
    command.build();
    let mut page = vec![];
    let _ = clap_mangen::Man::new(command.clone()).render(&mut page);
    let mut page = String::from_utf8_lossy(&page).into_owned();
    for subcommand in command.get_subcommands().filter(|subcommand| subcommand.get_name() != "help") {
        let (man, mut section) = (clap_mangen::Man::new(subcommand.clone()), vec![]);
        let _ =
            man.render_synopsis_section(&mut section).and_then(|()| man.render_options_section(&mut section));
        page += &format!(".SH \"KILN {}\"\n", subcommand.get_name().to_uppercase());
        page += &String::from_utf8_lossy(&section).replace(".SH ", ".SS ");
    }
    terminal::print(page.trim_end());
}
