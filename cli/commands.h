/* Each command gets its own name as argv[0] and returns the exit status. */
#ifndef CLI_COMMANDS_H
#define CLI_COMMANDS_H

#define EXIT_USAGE 2

int command_run(int argc, char **argv);
int command_report(int argc, char **argv);
int command_check(int argc, char **argv);
int command_recover(int argc, char **argv);
int command_doctor(int argc, char **argv);
int command_settings(int argc, char **argv);

/* The flags of a command, for help. */
void print_run_flags(void);
void print_doctor_flags(void);
void print_report_flags(void);

#endif
