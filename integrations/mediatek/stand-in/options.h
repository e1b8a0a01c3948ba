// The stand-in's command line: KEY=VALUE words, which runner.py lists.

#ifndef LLMDUMP_STAND_IN_OPTIONS_H
#define LLMDUMP_STAND_IN_OPTIONS_H

#include <map>
#include <sstream>
#include <string>
#include <vector>

class Options {
  public:
    Options(int count, char **words) {
        for (int index = 1; index < count; ++index) {
            const std::string word = words[index];
            values_.emplace(word.substr(0, word.find('=')), word.substr(word.find('=') + 1));
        }
    }

    std::string text(const std::string &key) const { return values_.find(key) == values_.end() ? "" : all(key).front(); }
    int number(const std::string &key) const { return std::stoi(text(key)); }

    std::vector<std::string> all(const std::string &key) const {
        std::vector<std::string> found;
        for (auto range = values_.equal_range(key); range.first != range.second; ++range.first) {
            found.push_back(range.first->second);
        }
        return found;
    }

    static std::vector<int> numbers(const std::string &list) {
        std::vector<int> found;
        std::istringstream words(list);
        for (int number = 0; words >> number;) {
            found.push_back(number);
        }
        return found;
    }

  private:
    std::multimap<std::string, std::string> values_;
};

#endif
