// The tuning file. docs/tuning.md gives its format.
#include <fcntl.h>
#include <unistd.h>

#include <charconv>
#include <cstdio>
#include <fstream>
#include <random>
#include <sstream>

#include "phi/core/text.h"
#include "phi/dispatch/tuning/migration.h"

namespace phi::inline v1 {
namespace {

constexpr std::string_view kMagic = "phi kernels tuning, format ";
constexpr std::string_view kEnvironment = "on ";
constexpr std::uintmax_t kMaxBytes = std::uintmax_t{64} << 20;

// The last line: 64-bit FNV-1a of all that comes before it.
std::string Trailer(std::string_view body) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : body) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  return StrCat("end ", hash, "\n");
}

std::string ReadFile(const std::filesystem::path& file) {
  std::error_code error;
  const std::uintmax_t bytes = std::filesystem::file_size(file, error);
  if (error) throw NotFoundError("it cannot be read: " + error.message());
  if (bytes > kMaxBytes) Reject("it has ", bytes, " bytes, and the limit is ", kMaxBytes);
  std::string text(bytes, '\0');
  if (!std::ifstream(file, std::ios::binary).read(text.data(), std::ssize(text)))
    throw NotFoundError("it cannot be read");
  return text;
}

// As it was saved, whatever an editor or a version control system has done to its line ends since.
std::string AsSaved(std::string_view text) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  std::string saved;
  while (!text.empty()) {
    std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    line = line.substr(0, line.find_last_not_of(" \t") + 1);
    if (!line.empty()) saved.append(line).push_back('\n');
  }
  return saved;
}

TuningEntries Parse(const std::string& text) {
  if (!text.starts_with(kMagic)) Reject("it does not start with '", kMagic, "' in UTF-8");
  const std::string body = text.substr(0, text.rfind('\n', text.size() - 2) + 1);
  std::istringstream lines(body);
  std::string line;
  std::getline(lines, line);
  // A line with no number is damage, which the checksum reports.
  int format = 0;
  const std::string_view number =
      std::string_view(line).substr(std::min(kMagic.size(), line.size()));
  std::from_chars(number.data(), number.data() + number.size(), format);
  if (format > kTuningFormat)
    Reject("it has format ", format, ", and this release reads formats 1 to ", kTuningFormat);
  if (format < 1 || text.substr(body.size()) != Trailer(body))
    Reject("it is damaged: its checksum does not match");
  TuningEntries entries;
  std::map<std::string, std::string>* section = nullptr;
  while (std::getline(lines, line)) {
    const std::size_t tab = line.find('\t');
    if (tab == std::string::npos && line.starts_with(kEnvironment)) {
      section = &entries[line.substr(kEnvironment.size())];
    } else if (tab != std::string::npos && section != nullptr) {
      (*section)[line.substr(0, tab)] = line.substr(tab + 1);
    } else {
      Reject("it is damaged at '", line.substr(0, 80), "'");
    }
  }
  return Migrated(std::move(entries), format);
}

void RequireOwnEnvironments(const TuningEntries& entries) {
  std::vector<std::string> own = {EnvironmentOf(Device::Cpu())};
  for (const auto& [environment, section] : entries) {
    // The GPUs are asked only if the file has something for them.
    while (environment != own.front() && std::ssize(own) <= CudaDeviceCount())
      own.push_back(EnvironmentOf(Device::Cuda(static_cast<int>(own.size()) - 1)));
    if (std::ranges::count(own, environment) == 0)
      Reject("it was made on '", environment, "', and this machine has '", Join(own, "' and '"),
             "'");
  }
}

void WriteAtomically(const std::filesystem::path& file, const std::string& text) {
  const std::string draft = StrCat(file.string(), ".", std::random_device()(), ".tmp");
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> stream(std::fopen(draft.c_str(), "wxe"),
                                                               std::fclose);
  if (stream && std::fwrite(text.data(), 1, text.size(), stream.get()) == text.size() &&
      std::fflush(stream.get()) == 0 && fsync(fileno(stream.get())) == 0 &&
      std::rename(draft.c_str(), file.c_str()) == 0)
    return;
  const std::string cause = std::generic_category().message(errno);
  if (stream) std::remove(draft.c_str());
  Reject("tuning file ", file.string(), " cannot be written: ", cause);
}

}  // namespace

void TuningTable::Load(const std::filesystem::path& file) try {
  TuningEntries entries = Parse(AsSaved(ReadFile(file)));
  RequireOwnEnvironments(entries);
  const std::scoped_lock lock(state_->mutex);
  // Moves nodes only, so that it cannot fail halfway.
  state_->entries.merge(entries);
  for (auto& [environment, section] : entries) state_->entries.at(environment).merge(section);
} catch (Error& error) {
  Annotate(error, "tuning file " + file.string() + " is not used: ");
  throw;
}

void TuningTable::Save(const std::filesystem::path& file) const {
  std::string text = StrCat(kMagic, kTuningFormat, "\n");
  {
    const std::scoped_lock lock(state_->mutex);
    for (const auto& [environment, section] : state_->entries) {
      text += StrCat(kEnvironment, environment, "\n");
      for (const auto& [problem, kernel] : section) text += StrCat(problem, "\t", kernel, "\n");
    }
  }
  text += Trailer(text);
  if (text.size() > kMaxBytes)
    Reject("the tuning table takes ", text.size(), " bytes, and a file's limit is ", kMaxBytes);
  WriteAtomically(file, text);
}

}  // namespace phi::inline v1
