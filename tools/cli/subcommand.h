// What a subcommand declares about itself: its help, its flags and what it runs. The parser behind this is
// slow to compile, so only command_line.cpp includes it.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace ingot::cli {

/// `names` is "--json" or "-o,--output". A variable keeps its value unless its flag is given, and must
/// outlive the declaration: `keep` makes such a one.
class Subcommand {
 public:
  virtual ~Subcommand() = default;

  template <typename Values>
  Values& keep() {
    return *static_cast<Values*>(kept_.emplace_back(std::make_shared<Values>()).get());
  }

  virtual void describe(const std::string& summary, const std::vector<std::string>& examples) = 0;
  virtual void onRun(std::function<void()> action) = 0;

  virtual void addArgument(const std::string& name, std::string& value, const std::string& help,
                           bool required) = 0;
  virtual void addSwitch(const std::string& names, bool& value, const std::string& help) = 0;
  /// `placeholder` stands for the value in the help: "FILE".
  virtual void addText(const std::string& names, const std::string& placeholder, std::string& value,
                       const std::string& help) = 0;
  virtual void addChoice(const std::string& names, const std::vector<std::string>& choices,
                         std::string& value, const std::string& help) = 0;
  /// Separated by commas, or repeated.
  virtual void addList(const std::string& names, std::vector<std::string>& values,
                       const std::string& help) = 0;
  /// As `addList`, without splitting at commas.
  virtual void addRepeated(const std::string& names, const std::string& placeholder,
                           std::vector<std::string>& values, const std::string& help) = 0;
  virtual void addInteger(const std::string& names, int& value, int least, int most,
                          const std::string& help) = 0;
  virtual void addUnsigned(const std::string& names, uint64_t& value, const std::string& help) = 0;
  virtual void addReal(const std::string& names, double& value, const std::string& help) = 0;
  /// For the action to ask.
  virtual bool wasGiven(const std::string& flag) const = 0;
  /// Refuses two declared flags together.
  virtual void exclude(const std::string& one, const std::string& other) = 0;

 private:
  std::vector<std::shared_ptr<void>> kept_;
};

}  // namespace ingot::cli
