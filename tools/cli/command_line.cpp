// Parses the command line. CLI11 is slow to compile, so no other file includes it, and this one includes
// little that changes.
#include "tools/cli/command_line.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <list>
#include <optional>

#include "ir/support/suggestion.h"

namespace ingot::cli {
namespace {

std::string examplesText(const std::vector<std::string>& examples) {
  return fmt::format("Example{}:\n  {}", examples.size() > 1 ? "s" : "", fmt::join(examples, "\n  "));
}

class ParsedSubcommand final : public Subcommand {
 public:
  explicit ParsedSubcommand(CLI::App& app) : app_(app) {}

  bool isChosen() const { return app_.parsed(); }
  const std::function<void()>& action() const { return action_; }

  void describe(const std::string& summary, const std::vector<std::string>& examples) override {
    app_.description(summary)->footer(examplesText(examples));
  }
  void onRun(std::function<void()> action) override { action_ = std::move(action); }

  void addArgument(const std::string& name, std::string& value, const std::string& help,
                   bool required) override {
    app_.add_option(name, value, help)->type_name("")->required(required);
  }
  void addSwitch(const std::string& names, bool& value, const std::string& help) override {
    app_.add_flag(names, value, help);
  }
  void addText(const std::string& names, const std::string& placeholder, std::string& value,
               const std::string& help) override {
    app_.add_option(names, value, help)->type_name(placeholder);
  }
  void addChoice(const std::string& names, const std::vector<std::string>& choices, std::string& value,
                 const std::string& help) override {
    app_.add_option(names, value, help)
        ->type_name(fmt::to_string(fmt::join(choices, "|")))
        ->check([choices](const std::string& given) -> std::string {
          if (std::ranges::count(choices, given) > 0) return {};
          return fmt::format("'{}' is not one of {}{}", given, fmt::join(choices, ", "),
                             didYouMean(given, choices));
        });
  }
  void addList(const std::string& names, std::vector<std::string>& values, const std::string& help) override {
    app_.add_option(names, values, help)->delimiter(',')->allow_extra_args(false)->type_name("LIST");
  }
  void addRepeated(const std::string& names, const std::string& placeholder, std::vector<std::string>& values,
                   const std::string& help) override {
    app_.add_option(names, values, help)->allow_extra_args(false)->type_name(placeholder);
  }
  void addInteger(const std::string& names, int& value, int least, int most,
                  const std::string& help) override {
    app_.add_option(names, value, help)->check(CLI::Range(least, most).description(""))->type_name("N");
  }
  void addUnsigned(const std::string& names, uint64_t& value, const std::string& help) override {
    app_.add_option(names, value, help)->type_name("N");
  }
  void addReal(const std::string& names, double& value, const std::string& help) override {
    app_.add_option(names, value, help)->type_name("X");
  }
  bool wasGiven(const std::string& flag) const override { return app_.count(flag) > 0; }
  void exclude(const std::string& one, const std::string& other) override {
    app_.get_option(one)->excludes(app_.get_option(other));
  }

 private:
  CLI::App& app_;
  std::function<void()> action_;
};

/// A mistyped word is the cause of whatever else the parser then complains of.
std::optional<std::string> describeUnknownWord(CLI::App& app) {
  const bool hasCommand = !app.get_subcommands().empty();
  std::vector<std::string> known;
  for (const std::string& word : app.remaining(/*recurse=*/true)) {
    if (word.size() > 1 && word[0] == '-') {
      for (const CLI::Option* option : (hasCommand ? app.get_subcommands()[0] : &app)->get_options()) {
        for (const std::string& name : option->get_lnames()) known.push_back("--" + name);
      }
      const std::string flag = word.substr(0, word.find('='));
      if (flag == "--" || std::ranges::count(known, flag) > 0) return std::nullopt;
      return fmt::format("there is no flag {}{}", flag, didYouMean(flag, known));
    }
    if (hasCommand) continue;
    for (const CLI::App* command : app.get_subcommands(nullptr)) known.push_back(command->get_name());
    return fmt::format("there is no subcommand '{}'{}", word, didYouMean(word, known));
  }
  return std::nullopt;
}

}  // namespace

void runCommandLine(const Tool& tool, int argc, const char* const* argv) {
  CLI::App app(tool.summary, tool.name);
  app.set_version_flag("--version", tool.name + " " + tool.version);
  app.require_subcommand(0, 1);
  app.footer(tool.notes + "\n\n" + examplesText(tool.examples));
  std::list<ParsedSubcommand> subcommands;
  for (const auto& [name, declare] : tool.subcommands)
    declare(subcommands.emplace_back(*app.add_subcommand(name)));

  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForVersion&) {
    tool.print(app.version() + "\n");
    return;
  } catch (const CLI::CallForHelp&) {
    tool.print(app.help());
    return;
  } catch (const CLI::ParseError& error) {
    const std::string command =
        app.get_subcommands().empty() ? "" : app.get_subcommands()[0]->get_name() + " ";
    throw UsageError(fmt::format("{}\nSee `{} {}--help`.", describeUnknownWord(app).value_or(error.what()),
                                 tool.name, command));
  }
  const auto chosen = std::ranges::find_if(subcommands, &ParsedSubcommand::isChosen);
  if (chosen == subcommands.end()) throw UsageError("a subcommand is required\n\n" + app.help());
  chosen->action()();
}

}  // namespace ingot::cli
